"""Writes the files that options name. A file is replaced only if it is of the format written."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

_HEAD_BYTES = 4096
# Linux follows at most this many symbolic links in a path.
_MOST_LINKS = 40
# A run reads these files even if they are empty, as `__init__.py` often is.
_SOURCE_SUFFIXES = ".py .ini .toml .cfg .hip .cu .cuh .c .cc .cpp .cxx .h .hh .hpp .inc .inl"


class Format(NamedTuple):
    """What a message calls a kind of file, and the test that recognises one."""

    name: str
    matches: Callable[[BinaryIO], object]


def _starting_with(pattern: bytes) -> Callable[[BinaryIO], object]:
    return lambda file: re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL)


def _json_of_format(name: str) -> Callable[[BinaryIO], object]:
    def matches(file: BinaryIO) -> bool:
        head = file.read(_HEAD_BYTES)
        if re.match(rf'{{\s*"format": "{name}",'.encode(), head):
            return True
        # Another program may have reformatted the file, and reordered its keys.
        with contextlib.suppress(ValueError, RecursionError, AttributeError):
            return b"{" in head[:16] and json.loads(head + file.read()).get("format") == name
        return False

    return matches


def _is_depfile(file: BinaryIO) -> object:
    # One rule without a recipe, with an absolute target and one prerequisite on each line.
    lines = file.read().replace(b"\r\n", b"\n").removesuffix(b"\n").split(b" \\\n  ")
    return re.fullmatch(rb"/.*:", lines[0]) and not any(b"\n" in line for line in lines)


REPORT = Format("JSON report", _json_of_format("pytest-kernels-report"))
RUN_REPORT = Format("report of `run`", _json_of_format("pytest-kernels-run"))
MUTATION_REPORT = Format(
    "mutation report", _starting_with(rb'{\s*"framework": {\s*"name": "pytest-kernels",')
)
BASELINE = Format("baseline", _json_of_format("pytest-kernels-baseline"))
PAGE = Format(
    "HTML report",
    _starting_with(rb"<!doctype html>.*default-src 'none';[^<]*<title>Kernel tests</title>"),
)
TRACE = Format("trace", _starting_with(rb"""{"traceEvents": \[(\]}|[^}]*by the host's clock")"""))
DEPFILE = Format("depfile", _is_depfile)
DUMP = Format("dump", _starting_with(rb"PK(\x03\x04.{26}(input|output|reference)_|\x05\x06)"))


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a terminal or an open descriptor, so that nothing is replaced."""
    return _descriptor(path) is not None or path.is_char_device() or path.is_fifo()


def require_replaceable(path: Path, format_: Format) -> None:
    """Raises OSError if writing `format_` to `path` would lose something else."""
    if is_stream(path):
        return
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return
    if not status.st_size and path.suffix in _SOURCE_SUFFIXES.split():
        raise FileExistsError(f"{path} is a source file, so it is not overwritten")
    if stat.S_ISREG(status.st_mode):
        with path.open("rb") as file:
            if not status.st_size or format_.matches(file):
                return
    raise FileExistsError(
        f"{path} is not a pytest-kernels {format_.name}, so it is not overwritten"
    )


def write_whole(path: Path, content: bytes, format_: Format) -> None:
    """Writes a file so that it holds the old content or the new, even if the process crashes."""
    if is_stream(path):
        _write_stream(path, content)
        return
    require_replaceable(path, format_)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        with contextlib.suppress(OSError):
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _write_stream(path: Path, content: bytes) -> None:
    if (descriptor := _descriptor(path)) is None:
        path.write_bytes(content)
        return
    # Opening /dev/stdout again would truncate a log that the shell has redirected it to.
    sys.stdout.flush()
    with os.fdopen(descriptor, "wb", closefd=False) as stream:
        stream.write(content)


def _descriptor(path: Path) -> int | None:
    """The descriptor of this process that `path` names, as /dev/stdout and /dev/fd/63 do."""
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
