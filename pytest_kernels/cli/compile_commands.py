"""Takes a source's flags from the compilation database that a project's own build wrote."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_kernels.build.compilers.command_files import with_option_files
from pytest_kernels.build.compilers.nvidia.flags import options
from pytest_kernels.build.portable_flags import PATH_FLAGS
from pytest_kernels.cxx.cuda import is_toolkit
from pytest_kernels.cxx.find import project_folders
from pytest_kernels.findings import SetupError

_NAME = "compile_commands.json"
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh")
# The flags besides paths and macros that change what a kernel computes.
_KEPT = re.compile(
    r"--?use_fast_math|-f(no-)?(fast-math|gpu-flush-denormals-to-zero)|-ffp-contract=.*"
    r"|-m(no-)?(unsafe-fp-atomics|wavefrontsize64)"
)
_KEPT_WITH_VALUE = re.compile(r"--?(fmad|ftz|prec-div|prec-sqrt|maxrregcount|default-stream)")
# The plugin gives these itself, for the vendor of each target.
_PLATFORM_MACRO = re.compile(r"__HIP_(PLATFORM_\w+|ROCclr__)(=.*)?")


def find_flags(source: Path, database: Path | None) -> tuple[Path | None, list[str]]:
    """The database that knows the source, and its flags there, with absolute paths."""
    source = source.absolute()
    for each in [database] if database else _near(source):
        if entry := _entry_for(source, _load(each)):
            return each, list(_flags(entry))
    if database:
        raise SetupError(f"{database} has no command for {source.name}")
    return None, []


def _near(source: Path) -> Iterator[Path]:
    for folder in project_folders(source.resolve().parent):
        for pattern in (_NAME, f"*/{_NAME}", f"build*/*/{_NAME}", f"out/build/*/{_NAME}"):
            yield from sorted(folder.glob(pattern))


def _load(database: Path) -> list[tuple[Path, Path, list[str]]]:
    """Each command's source, working directory and words."""

    def read(entry: Mapping[str, Any]) -> tuple[Path, Path, list[str]]:
        folder = database.absolute().parent / entry["directory"]
        words = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"])
        return folder / entry["file"], folder, list(map(str, words))

    try:
        return list(map(read, json.loads(database.read_bytes())))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        problem = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise SetupError(f"{database} is not a compilation database: {problem}") from None


def _entry_for(
    source: Path, entries: Sequence[tuple[Path, Path, list[str]]]
) -> tuple[Path, list[str]] | None:
    real = source.resolve()
    beside = [each for each in entries if each[0].resolve().parent == real.parent]
    own = [each for each in beside if each[0].resolve() == real]
    if not own and source.suffix in _HEADER_SUFFIXES:
        own = sorted(beside, key=lambda each: each[0].suffix not in (".cu", ".hip"))
    return own[0][1:] if own else None


def _flags(entry: tuple[Path, list[str]]) -> Iterator[str]:
    folder, words = entry
    pairs = options(list(_expanded(words[1:], folder)))
    for option, value in pairs:
        if option in PATH_FLAGS:
            path = os.path.normpath(folder / value)
            is_searched = option in ("-include", "-imacros") and not Path(path).exists()
            # The toolkit that builds the tests may not be the one that built the project.
            if not is_toolkit(Path(path)):
                yield from (option, value if is_searched else path)
        elif option in ("-D", "-U") and not _PLATFORM_MACRO.fullmatch(value):
            yield option + value
        # The plugin's default is C++17, without which it cannot describe structs.
        elif option == "-std" and re.search(r"\+\+2", value):
            yield f"-std={value}"
        elif _KEPT_WITH_VALUE.fullmatch(option):
            yield f"{option}={next(pairs, ('', ''))[0]}"
        elif _KEPT.fullmatch(option) or _KEPT_WITH_VALUE.fullmatch(option.partition("=")[0]):
            yield option


def _expanded(words: Sequence[str], folder: Path) -> Iterator[str]:
    """Puts each file of options in its place. CMake keeps nvcc's include paths in one."""
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if name in ("--options-file", "-optf"):
            word = f"@{value if equals else next(rest, '')}"
        yield from with_option_files([word], folder)
