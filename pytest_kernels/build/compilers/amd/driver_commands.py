"""Reads what `hipcc -###` prints: the commands that it would run."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from pytest_kernels.build.compilers.command_files import named_files, with_option_files
from pytest_kernels.build.toolchain import INCLUDE, CompileSettings, Installation, search_path

_USER_SEARCH = ("-I", "-iquote", "--embed-dir=")
_EITHER_SEARCH = ("-isystem", "-idirafter", "-cxx-isystem")
_SYSTEM_SEARCH = ("-internal-isystem", "-internal-externc-isystem")
# These options depend on paths that do not affect the output. Our headers are identified by their
# content instead.
_INCIDENTAL = ("-cuid=", "-fcoverage-compilation-dir", str(INCLUDE))
_TEMPORARY_NAME = re.compile(r"\bnull-(gfx[\w-]+-)?[\da-f]{6}\b")
# Plugins, modules, overlays, and searches that `Installation` cannot describe.
_OPAQUE = re.compile(
    r"-(load|f(pass-)?plugin=.*|fmodules|fmodule-file=.*|fprebuilt-module-path=.*|i?vfsoverlay.*"
    r"|working-directory.*|iwithprefix.*|iwithsysroot.*|iframework.*|F.*|remap-file|I=.*)"
)
_FLAG_VARIABLES = ("HIPCC_COMPILE_FLAGS_APPEND", "CCC_OVERRIDE_OPTIONS")
_VERBOSE_LINE = re.compile(r"^hipcc-cmd: (.*)\n", re.MULTILINE)
_PLAIN_COMMAND = re.compile(r'([\w@+=:,./ -]|\\:|"[\w+=:,./ -]*")+', re.ASCII)


def installation(output: str, hipcc: Path, settings: CompileSettings) -> Installation:
    lines, folder = output.split("\n"), settings.folder
    commands = [_split(line) for line in lines if line.startswith(' "')]
    clang = next(command[0] for command in commands if "-cc1" in command)
    words = [word for command in commands for word in command[1:]]
    stated = _stated_words(output, settings)
    user_dirs, system_dirs = _search_dirs(words, stated, folder)
    user_files = named_files(stated, folder)
    # Our output file is named last, and the folder may happen to hold one of that name.
    named = named_files((word for option, word in pairwise(words) if option != "-o"), folder)
    user_files += [name for name in named if not name.startswith("/")]
    programs = [clang, str(hipcc), *(command[0] for command in commands)]
    forced = [value for option, value in pairwise(words) if option in ("-include", "-imacros")]
    opaque = [
        # The driver turns -fplugin= into -load.
        next((flag for flag in stated if flag == f"-fplugin={value}"), option)
        for option, value in pairwise(words)
        if _OPAQUE.fullmatch(option)
    ]
    # A header map or a name relative to the sysroot is no directory that can be listed.
    opaque += [f"-I{d}" for d in user_dirs if d.startswith("=") or (folder / d).is_file()]
    return Installation(
        version=next((line for line in lines if "clang version" in line), ""),
        files=[*dict.fromkeys(programs), *(name for name in named if name not in user_files)],
        options=[_TEMPORARY_NAME.sub("", w) for w in words if not w.startswith(_INCIDENTAL)],
        user_dirs=user_dirs,
        system_dirs=system_dirs,
        user_files=list(dict.fromkeys(user_files)),
        # The driver prefers a precompiled form of a forced include.
        forced=[name + suffix for name in forced for suffix in ("", ".pch", ".gch")],
        opaque_flags=opaque,
        flag_variables={name: os.environ.get(name, "") for name in _FLAG_VARIABLES},
    )


def split_driver(output: str, words: Sequence[str]) -> tuple[list[str], str]:
    """Takes from the output of a verbose hipcc the command to which it appended `words`.

    The hipcc that is written in Perl starts clang twice before each compile, which doubles the time
    of a small one. The command is empty unless hipcc passed on `words` as they are.
    """
    found = _VERBOSE_LINE.search(output)
    if found is None:
        return [], output
    rest = output.replace(found[0], "")
    # $HIPCC_COMPILE_FLAGS_APPEND may hold text that only a shell understands.
    if not _PLAIN_COMMAND.fullmatch(found[1]):
        return [], rest
    # That word needs quoting, so it is given in a response file.
    command = ["-###" if word.startswith("@") else word for word in shlex.split(found[1])]
    driver, passed = command[: -len(words)], command[-len(words) :]
    return driver if passed == list(words) and "-###" not in driver else [], rest


def _split(command: str) -> list[str]:
    return [word.replace("\\$", "$") for word in shlex.split(command)]


def _stated_words(output: str, settings: CompileSettings) -> list[str]:
    """The options that the user gave, as opposed to those that hipcc and clang add."""
    words = [*settings.flags, *(w for v in _FLAG_VARIABLES for w in os.environ.get(v, "").split())]
    words += [word for name in search_path() for word in ("-cxx-isystem", name)]
    words = with_option_files(words, settings.folder)
    # An installation may have a configuration file of its own, which no option names.
    chosen = {Path(word.rpartition("=")[2]).stem for word in words}
    configs = re.findall(r"^Configuration file: (.*)", output, re.MULTILINE)
    files = [f"@{name}" for name in configs if Path(name).stem in chosen]
    return words + with_option_files(files, settings.folder)


def _search_dirs(
    words: Sequence[str], stated: Sequence[str], folder: Path
) -> tuple[list[str], list[str]]:
    """Returns the user's header directories and the system's.

    A directory that is both, as with `-I/opt/rocm/include`, counts as the system's.
    """

    def named(words: Sequence[str], options: Sequence[str]) -> list[str]:
        apart = [value for option, value in pairwise(words) if option in options]
        return apart + [
            w.removeprefix(o) for w in words for o in options if w.startswith(o) and w != o
        ]

    either = named(words, _EITHER_SEARCH)
    added = Counter(either) - Counter(named(stated, _EITHER_SEARCH))
    system = [
        name
        for name in (*named(words, _SYSTEM_SEARCH), *added)
        if name.startswith("/") and name != str(INCLUDE)
    ]
    real = set(map(os.path.realpath, system))
    user: list[str] = []
    for name in named(words, (*_USER_SEARCH, *_EITHER_SEARCH, *_SYSTEM_SEARCH)):
        if name != str(INCLUDE):
            (system if os.path.realpath(folder / name) in real else user).append(name)
    return list(dict.fromkeys(user)), list(dict.fromkeys(system))
