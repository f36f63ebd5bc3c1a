"""The user's own files in one translation unit: their syntax tree, and edited copies of them."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pytest_kernels.build.toolchain import INCLUDE, CompileJob, Toolchain, TranslationUnit
from pytest_kernels.cxx.libraries import is_library_file, is_toolchain_file
from pytest_kernels.cxx.scan import scan
from pytest_kernels.cxx.syntax import Node
from pytest_kernels.cxx.syntax.sources import Sources

# Printing the syntax tree of less library text than this is quicker than precompiling it.
_LITTLE_TEXT = 150_000
_SYSTEM_OPTIONS = ("-isystem", "-idirafter", "-cxx-isystem")


class UserCode:
    """`read` is every file that the compiler read, and `own` those of them that are the project's.

    Of those, the headers in a directory that the flags call a system's are not the user's code.
    """

    def __init__(self, job: CompileJob, read: Iterable[str], own: Iterable[str]) -> None:
        self.job, folder = job, job.settings.folder
        self._own = [name for name in own if (folder / name).is_file()]
        libraries = _system_dirs(job)
        self._names = [
            name
            for name in self._own
            if not (is_toolchain_file(name) or is_library_file(name))
            and libraries.isdisjoint((folder / name).resolve().parents)
        ]
        names = set(self._names)
        self._libraries = [name for name in read if name not in names]
        self.sources = Sources(folder, self._names)

    def functions(
        self, toolchain: Toolchain, unit: TranslationUnit, precompiled: Collection[str]
    ) -> list[Node]:
        """`precompiled` names the prelude's files, if the unit uses it. May raise BuildError."""
        folder, known = self.job.settings.folder, set(precompiled if unit.precompiled else ())
        others = [
            name
            for name in self._libraries
            if name not in known and not name.startswith(f"{INCLUDE}/pytest_kernels/detail/")
            if (folder / name).is_file()
        ]
        headers = []
        if sum((folder / name).stat().st_size for name in others) > _LITTLE_TEXT:
            included = scan(folder / name for name in self._names).includes
            headers = [each for name in others for each in included if name.endswith(f"/{each}")]
            headers += sorted(each for each in included if each.startswith("pytest_kernels/"))
        unit = _without_entries(self.job, unit)
        return toolchain.read_syntax(self.job, unit, self.sources, list(dict.fromkeys(headers)))

    def edited(self, texts: Mapping[str, bytes]) -> dict[str, bytes]:
        """Makes a `TranslationUnit.edited` from new texts for some `Node.file`s."""
        folder = self.job.settings.folder
        return {
            name: texts.get(self.sources.file(name)) or (folder / name).read_bytes()
            for name in self._own
        }


def _without_entries(job: CompileJob, unit: TranslationUnit) -> TranslationUnit:
    """Clang would print the tree of every instance."""
    if not unit.includes:  # `main` includes the source
        return unit
    (empty := job.scratch / "empty.hip").touch()
    return replace(unit, main=empty)


def _system_dirs(job: CompileJob) -> set[Path]:
    """The project's directories that the flags name as the system's, unless they hold `folder`."""
    flags, folder = job.settings.flags, job.settings.folder.resolve()
    names = [value for option, value in pairwise(flags) if option in _SYSTEM_OPTIONS]
    for option in _SYSTEM_OPTIONS:
        names += [f.removeprefix(option).lstrip("=") for f in flags if f.startswith(option)]
    paths = {Path(os.path.realpath(folder / name)) for name in names}
    return {path for path in paths if not folder.is_relative_to(path)}
