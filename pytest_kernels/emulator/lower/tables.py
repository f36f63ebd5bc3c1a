"""The tables that the functions of one program share, as any front end fills them."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pytest_kernels.cxx.libraries import is_toolchain_file
from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower.code import Code, Constant, Reg
from pytest_kernels.emulator.program import (
    DYNAMIC,
    LOCAL_REGIONS,
    MAX_LOCAL_BYTES,
    Program,
    Unsupported,
    lds_address,
)

_T = TypeVar("_T")
_RESERVED = "reserved shared memory"


class Position(NamedTuple):
    """A place in the source, and the function that holds it."""

    file: str
    line: int
    column: int
    function: str
    # Whether the file belongs to an installed library, and not to a checkout near the build.
    is_in_library: bool


def function_address(name: str) -> int:
    """A made-up address for a function, outside every buffer.

    It depends only on the name, because a vtable written by one launch may be read by another.
    """
    return 0x7E << 56 | zlib.crc32(name.encode()) << 8


class Tables:
    """`kernel` is the position of the kernel's definition."""

    def __init__(self, program: Program, target: Target, kernel: Sequence[Position]) -> None:
        self.program, self.target = program, target
        program.lockstep = target.architecture.lockstep
        self.function_names: list[str] = []
        self._indices: dict[tuple[int, object], int] = {}
        self._lds: dict[str, int] = {}
        self._barriers = itertools.count(1)
        self._intern(self.program.sites, ())
        # If an installed library defines the kernel itself, findings cite that library's lines.
        self._cites_libraries = any(at.is_in_library for at in kernel)

    def _intern(self, table: list[_T], item: _T, key: object = None) -> int:
        index = self._indices.setdefault((id(table), key or item), len(table))
        if index == len(table):
            table.append(item)
        return index

    def function(self, name: str) -> int:
        return self._intern(self.function_names, name)

    def note(self, kind: str, text: str) -> int:
        return self._intern(self.program.notes, (kind, text))

    def uniform(self, code: Code, *description: object, wide: bool = True) -> Reg:
        """The register of `code` that holds a value which each launch supplies."""
        index = self._intern(self.program.uniforms, description)
        return code.constant(Constant.UNIFORM, index, wide=wide)

    def next_barrier(self) -> int:
        return next(self._barriers)

    def in_user_code(self, chain: Sequence[Position]) -> list[Position]:
        return [
            at
            for at in chain
            if at.file
            and not is_toolchain_file(at.file)
            and (self._cites_libraries or not at.is_in_library)
        ]

    def site_of(self, chain: Sequence[Position]) -> int:
        """The site of a position and its inlined callers, or 0 if none is in the user's code."""
        positions = [at for at in self.in_user_code(chain) if at.line]
        lines = tuple((at.file, at.line) for at in positions)
        # Race detection collects evidence for each site, so two on one line stay apart.
        key = tuple((at.file, at.line, at.column) for at in positions)
        return self._intern(self.program.sites, lines, key)

    def site_at(self, line: tuple[str, int]) -> int:
        return self._intern(self.program.sites, (line,))

    def site_in_code(self, place: str, text: str, callers: Sequence[tuple[str, int]] = ()) -> int:
        """The site of machine code that has no line. `text` is its instruction, if it is one."""
        return self._intern(self.program.sites, ((f"{place}\n{text}", 0), *callers))

    def lds_array(self, linkage_name: str, size: int) -> int:
        """The array's address. All arrays of the size `DYNAMIC` are the same one."""
        key = "" if size == DYNAMIC else linkage_name
        if key not in self._lds:
            if len(self._lds) == LOCAL_REGIONS - 1:
                raise Unsupported(f"more than {len(self._lds)} LDS arrays")
            self._lds[key] = len(self._lds)
            self.program.lds_arrays.append((variable_name(linkage_name), size))
        return lds_address(self._lds[key])

    def reserved_lds(self, size: int) -> int:
        """The address of the LDS that belongs to the driver, and so counts as written."""
        address = self.lds_array(_RESERVED, size)
        self.program.reserved_lds = self._lds[_RESERVED]
        return address

    def stack_slot(self, name: str, size: int) -> int:
        if size > MAX_LOCAL_BYTES:
            raise Unsupported(f"a local array of {size} bytes")
        self.program.stack_slots.append(name)
        return len(self.program.stack_slots) - 1
