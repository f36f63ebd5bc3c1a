"""What the functions of one PTX program share while they are lowered."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence

from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower.tables import Position, Tables, function_address
from pytest_kernels.emulator.program import Program, Unsupported
from pytest_kernels.emulator.ptx import declarations
from pytest_kernels.emulator.ptx.declarations import NAME, TYPE_BITS
from pytest_kernels.emulator.ptx.module import Module
from pytest_kernels.emulator.ptx.syntax import Number, Variable

# An address in an initializer. In an array of bytes, a mask picks each byte of it in turn.
_ADDRESS = re.compile(rf"(?:(0x[fF0]+)\()?(?:generic\()?({NAME})\)?\s*([-+]\s*\w+)?\)?")


def bits_of(number: Number, type_: str) -> int:
    """A literal as a value of `type_`. A float is rounded or widened to fit."""
    size = TYPE_BITS[type_]
    if type_ in ("f32", "f64") and number.float_bits != size:
        value: float = number.value
        if number.float_bits:
            packed = number.value.to_bytes(number.float_bits // 8, "little")
            (value,) = struct.unpack("<d" if number.float_bits == 64 else "<f", packed)
        return int.from_bytes(struct.pack("<d" if size == 64 else "<f", value), "little")
    return int(number.value != 0) if type_ == "pred" else number.value % (1 << size)


class Context(Tables):
    def __init__(self, module: Module, target: Target, kernel: Sequence[Position]) -> None:
        super().__init__(Program(), target, kernel)
        self.module = module
        self.uses_grid_workspace = False
        self._variables: dict[str, int] = {}
        self._sites: dict[tuple[Position, ...], int] = {}
        self._last_site: tuple[tuple[Position, ...], int] | None = None

    def site(self, positions: tuple[Position, ...]) -> int:
        # Neighbours mostly share their positions, and a long chain of calls is slow to hash.
        if not self._last_site or positions is not self._last_site[0]:
            if positions not in self._sites:
                self._sites[positions] = self.site_of(positions)
            self._last_site = positions, self._sites[positions]
        return self._last_site[1]

    def variable(self, variable: Variable) -> int:
        """The index in `Program.variables` of a variable in global or constant memory."""
        name, listed = variable.name, self.program.variables
        if name not in self._variables:
            if variable.is_extern or variable.size is None:
                raise Unsupported(f"`{variable_name(name)}`, which is declared but not defined")
            index = self._variables[name] = len(listed)
            pointers: list[tuple[int, int, int]] = []
            listed.append((name, variable.space == "const", b"", variable.size, pointers))
            try:
                image = self._initial_bytes(variable, pointers)
            except Unsupported:
                # Unregister the variable, so that its next use fails instead of reading zeros.
                del self._variables[name]
                raise
            listed[index] = name, variable.space == "const", image, variable.size, pointers
        return self._variables[name]

    def _initial_bytes(self, variable: Variable, pointers: list[tuple[int, int, int]]) -> bytes:
        image, size = bytearray(), TYPE_BITS[variable.type] // 8
        for item in filter(None, map(str.strip, re.split("[,{}]", variable.initializer))):
            if not (address := _ADDRESS.fullmatch(item)):
                value = bits_of(declarations.number(item), variable.type)
            else:
                mask, name = int(address[1] or "0", 16), self.module.resolve(address[2])
                value = declarations.number(address[3]).value if address[3] else 0
                if name in self.module.headers:
                    value += function_address(name)
                elif name not in self.module.variables:
                    raise Unsupported(f"`{variable_name(name)}`, which is declared but not defined")
                elif mask <= 0xFF:
                    pointers.append((len(image), self.variable(self.module.variables[name]), value))
                value = (value & mask) // (mask & -mask) if mask else value
            image += (value % (1 << 8 * size)).to_bytes(size, "little")
        return bytes(image)
