"""Compiles edited text in place of the user's files, which gcc has no option for.

The files are copied to the same paths under another root, where the compiler looks first.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_kernels.build.compilers.nvidia.flags import SEARCH_OPTIONS
from pytest_kernels.build.toolchain import CompileJob, TranslationUnit

_ABSOLUTE_INCLUDE = re.compile(rb'^([ \t]*#[ \t]*include[ \t]*["<])(/[^">\n]+)', re.M)


class Mirror:
    """Changes nothing for a unit that has no edited text."""

    def __init__(self, job: CompileJob, unit: TranslationUnit) -> None:
        self._folder, self._root = job.settings.folder, job.scratch / "edited"
        self._is_used = bool(unit.edited)
        for name in unit.edited:
            os.makedirs(Path(self._copy(name)).parent, exist_ok=True)  # noqa: PTH103 - it has `..`
            Path(self._copy(name)).touch()
        for name, text in unit.edited.items():
            quoted = re.sub(rb'[\\"]', rb"\\\g<0>", os.fsencode(name))
            text = _ABSOLUTE_INCLUDE.sub(self._include, text.removeprefix(codecs.BOM_UTF8))
            Path(self._copy(name)).write_bytes(b'#line 1 "%s"\n%s' % (quoted, text))

    def file(self, name: str) -> str:
        return self._copy(name) if self._is_used and Path(self._copy(name)).is_file() else name

    def original(self, name: str) -> str:
        """The name of the file that the compiler would have read in place of this one."""
        if not name.startswith(f"{self._root}/"):
            return name
        return name.removeprefix(str(self._root)).removeprefix(f"{self._folder.resolve()}/")

    def options(self, options: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Redirects preprocessor options. A directory still supplies the files with no copy."""
        for option, value in options:
            if self._is_used and option in SEARCH_OPTIONS:
                yield option, self._copy(value)
            yield option, self.file(value) if option in ("-include", "-imacros") else value

    def _copy(self, name: str) -> str:
        return f"{self._root}{self._folder.resolve() / name}"

    def _include(self, match: re.Match[bytes]) -> bytes:
        return match[1] + os.fsencode(self.file(os.fsdecode(match[2])))
