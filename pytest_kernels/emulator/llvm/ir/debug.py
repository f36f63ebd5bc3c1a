"""Finds source positions in a module's debug metadata."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pytest_kernels.cxx.libraries import is_toolchain_file
from pytest_kernels.emulator.llvm.ir.parser import parsing, unescape

_FIELD = re.compile(r'(\w+): ("[^"]*"|[!\w]+)')


@dataclass(frozen=True)
class Position:
    """A place in the source, and the function that holds it."""

    file: str
    line: int
    column: int
    function: str


class LineTable:
    def __init__(self, metadata: Mapping[str, str]) -> None:
        self._metadata = metadata
        self._nodes: dict[str, dict[str, str]] = {}
        self._chains: dict[str, tuple[Position, ...]] = {}

    def _node(self, reference: str) -> dict[str, str]:
        if reference not in self._nodes:
            self._nodes[reference] = dict(_FIELD.findall(self._metadata[reference[1:]]))
        return self._nodes[reference]

    def chain(self, node: int | str) -> tuple[Position, ...]:
        """The position of a location or subprogram, then those of the calls it is inlined at."""
        reference = node if isinstance(node, str) else f"!{node}"
        if reference not in self._chains:
            with parsing(self._metadata.get(reference[1:], reference)):
                fields = self._node(reference)
                outer = self.chain(fields["inlinedAt"]) if "inlinedAt" in fields else ()
                self._chains[reference] = (self._position(fields), *outer)
        return self._chains[reference]

    def is_in_shuffle(self, location: int | None) -> bool:
        """Whether a location is inside one of HIP's `__shfl` functions."""
        if location is None:
            return False
        innermost = self.chain(location)[0]
        return innermost.function.startswith("__shfl") and is_toolchain_file(innermost.file)

    def _position(self, location: dict[str, str]) -> Position:
        function = scope = location if "file" in location else self._node(location["scope"])
        while "spFlags" not in function:
            function = self._node(function["scope"])
        name = self._node(scope["file"])["filename"] if "file" in scope else '""'
        return Position(
            os.fsdecode(unescape(name[1:-1])),
            int(location.get("line", 0)),
            int(location.get("column", 0)),
            function.get("name", "").strip('"'),
        )
