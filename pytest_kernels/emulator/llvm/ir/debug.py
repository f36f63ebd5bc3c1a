"""Finds source positions in a module's debug metadata."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from pytest_kernels.cxx.libraries import is_library_file, is_toolchain_file
from pytest_kernels.emulator.llvm.ir.parser import unescape, unparsed
from pytest_kernels.emulator.lower.tables import Position

_FIELD = re.compile(r'(\w+): ("[^"]*"|[!\w]+)')
# Most nodes have this form, which is quicker to match than to split into fields.
_USUAL_LOCATION = re.compile(
    r"(?:distinct )?!DILocation\(line: (\d+), column: (\d+), "
    r"scope: (!\d+)(?:, inlinedAt: (!\d+))?\)"
)


class LineTable:
    def __init__(self, metadata: Mapping[str, str]) -> None:
        self._metadata = metadata
        self._nodes: dict[str, dict[str, str]] = {}
        self._chains: dict[str, tuple[Position, ...]] = {}
        self._scopes: dict[str, tuple[str, str, bool]] = {}

    def _node(self, reference: str) -> dict[str, str]:
        if reference not in self._nodes:
            self._nodes[reference] = dict(_FIELD.findall(self._metadata[reference[1:]]))
        return self._nodes[reference]

    def chain(self, node: int | str) -> tuple[Position, ...]:
        """The position of a location or subprogram, then those of the calls it is inlined at."""
        reference = node if isinstance(node, str) else f"!{node}"
        if reference not in self._chains:
            try:
                self._chains[reference] = self._chain(reference)
            except (ValueError, LookupError):
                raise unparsed(self._metadata.get(reference[1:], reference)) from None
        return self._chains[reference]

    def is_in_toolchain(self, location: int | None) -> bool:
        """Whether a location is in the toolchain's headers, or in math code that they inlined."""
        return location is not None and is_toolchain_file(self.chain(location)[0].file)

    def is_in_shuffle(self, location: int | None) -> bool:
        """Whether a location is inside one of HIP's `__shfl` functions."""
        if location is None:
            return False
        innermost = self.chain(location)[0]
        return innermost.function.startswith("__shfl") and is_toolchain_file(innermost.file)

    def _chain(self, reference: str) -> tuple[Position, ...]:
        if usual := _USUAL_LOCATION.fullmatch(self._metadata[reference[1:]]):
            line, column, scope, caller = usual.groups()
        else:
            fields = self._node(reference)
            line, column, caller = map(fields.get, ("line", "column", "inlinedAt"))
            scope = reference if "file" in fields else fields["scope"]
        path, function, is_in_library = self._scope(scope)
        position = Position(path, int(line or 0), int(column or 0), function, is_in_library)
        return (position, *self.chain(caller)) if caller else (position,)

    def _scope(self, reference: str) -> tuple[str, str, bool]:
        """A scope's file and function, and whether the file is a library's."""
        if reference not in self._scopes:
            function = scope = self._node(reference)
            while "spFlags" not in function:
                function = self._node(function["scope"])
            file = self._node(scope["file"]) if "file" in scope else {}
            path, is_in_library = _file(file.get("filename", '""'), file.get("directory", '""'))
            self._scopes[reference] = path, function.get("name", "").strip('"'), is_in_library
        return self._scopes[reference]


@functools.cache
def _file(*quoted: str) -> tuple[str, bool]:
    """The path that a name and a directory stand for, and whether it is a library's."""
    name, directory = (os.fsdecode(unescape(each[1:-1])) for each in quoted)
    # Clang moves what a path shares with its working directory into `directory`. Our own builds
    # record that as `.`, so that they can be moved.
    is_whole = directory in ("", os.curdir) or not name
    return name if is_whole else os.path.normpath(Path(directory, name)), is_library_file(name)
