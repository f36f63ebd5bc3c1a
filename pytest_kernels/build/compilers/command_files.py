"""Writes a compiler's response files, and finds the files that it reads."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

SHELL_SAFE = re.compile(r"[\w@+=:,./-]+", re.ASCII)
_PLAIN_PATH = re.compile(r"[\w./-]+", re.ASCII)
_DEPENDENCY = re.compile(r"(?:\\[ #]|[^ \n])+")
_CONFIG_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


@contextlib.contextmanager
def plain_directory() -> Iterator[Path]:
    """A temporary directory whose path needs no quoting."""
    parent = None if _PLAIN_PATH.fullmatch(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(dir=parent) as name:
        yield Path(name)


def quoted(word: str) -> bytes:
    """Quotes `word` as one argument in a response file."""
    return b'"%s"' % re.sub(rb'(["\\])', rb"\\\1", os.fsencode(word))


def dependencies(listing: Path) -> tuple[str, ...]:
    rule = os.fsdecode(listing.read_bytes()).partition(":")[2].replace("\\\n", " ")
    names = _DEPENDENCY.findall(rule)
    return tuple(re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in names)


def named_files(words: Iterable[str], folder: Path) -> list[str]:
    """The files that a command names: as a word, or as a value after `=`, `,` or `@`."""
    names = (
        name
        for word in words
        for name in (word, word.partition("=")[2], *re.split("[=,@]", word))
        if name
    )
    return [name for name in dict.fromkeys(names) if os.path.isfile(folder / name)]  # noqa: PTH113


def with_option_files(words: Iterable[str], folder: Path) -> list[str]:
    """The words, followed by those of each `@file` among them, however deeply nested."""
    result = list(words)
    expanded = set()
    for word in result:
        if not word.startswith("@") or (file := folder / word[1:]).resolve() in expanded:
            continue
        expanded.add(file.resolve())
        with contextlib.suppress(OSError, ValueError):
            text = _CONFIG_COMMENT.sub("", file.read_text("utf-8-sig", "surrogateescape"))
            parent = os.path.dirname(word[1:]) or os.curdir  # noqa: PTH120
            inner = shlex.split(text.replace("<CFGDIR>", parent))
            # A configuration file names a nested file relative to itself.
            result += inner + [f"@{parent}/{each[1:]}" for each in inner if each.startswith("@")]
    return result
