"""Reads the syntax tree of a request that has been built, from the units that built it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_kernels.build.cache.lookup import Cache
from pytest_kernels.build.cache.store import Record
from pytest_kernels.build.compilation import Compilation
from pytest_kernels.build.toolchain import CompilerDied
from pytest_kernels.build.user_code import UserCode
from pytest_kernels.cxx.syntax import Node
from pytest_kernels.device.instance import Request
from pytest_kernels.device.program import LINKER_INPUT
from pytest_kernels.findings import BuildError


class SyntaxReading(Compilation):
    """`record` is the request's, with its list of system headers."""

    def __init__(self, cache: Cache, request: Request, record: Record, scratch: Path) -> None:
        super().__init__(cache, [request], scratch)
        own = [
            name for name in cache.own_files(request, record) if not LINKER_INPUT.fullmatch(name)
        ]
        self._code = UserCode(self._job, [*own, *record.data["system"]["digests"]], own)
        if not request.linked:
            self._files[self._source] = [request.folder / name for name in own]

    def functions(self) -> list[Node]:
        failure = None
        for is_cuda in self._dialects:
            self._is_cuda = is_cuda
            try:
                return list(dict.fromkeys(self._functions()))
            except (BuildError, CompilerDied) as error:
                failure = failure or error
        raise BuildError(f"cannot read the syntax of {self._source.name}: {failure}")

    def _functions(self) -> Iterator[Node]:
        for source in self._files:
            if source.suffix != ".c" or source == self._source:
                unit, its_files = self._write_unit(self._head([], source), source, [])
                yield from self._code.functions(self._toolchain, unit, its_files)
