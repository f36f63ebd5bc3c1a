"""Adds a code object's variables to a program."""

from __future__ import annotations

import bisect
from collections.abc import Iterable

from pytest_kernels.device.disassembly import DataObject, Disassembly
from pytest_kernels.emulator.isa.addresses import CODE_APERTURE
from pytest_kernels.emulator.program import Program

# Clang stores a `__managed__` variable under its name with this suffix. The name itself is that of
# a null pointer, which the runtime points at the variable.
_MANAGED = ".managed"
# How far before a variable an address may lie, and still be meant for it.
_FARTHEST_FOLDED = 1024


def lower_variable(disassembly: Disassembly, linkage_name: str) -> Program | None:
    """A program with no code, whose first variable is the named one, or None if there is none."""
    program = Program()
    for data in disassembly.objects:
        if data.name == linkage_name:
            Variables(disassembly, program).index(data)
            return program
    return None


class Variables:
    def __init__(self, disassembly: Disassembly, program: Program) -> None:
        self._disassembly, self._program = disassembly, program
        self._indices: dict[int, int] = {}
        self._addresses = {each.name: each.address for each in disassembly.objects}

    def object_at(self, address: int) -> DataObject | None:
        """The object that holds an address, or else the nearest one before it, or the first."""
        if address in self._disassembly.lines or not (objects := self._disassembly.objects):
            return None
        if following := self._following(address):
            return objects[following - 1]
        return objects[0] if objects[0].address - address <= _FARTHEST_FOLDED else None

    def _following(self, address: int) -> int:
        return bisect.bisect_right(self._disassembly.objects, address, key=lambda at: at.address)

    def doubtful_pairs(self, addresses: Iterable[int]) -> list[tuple[DataObject, DataObject]]:
        """For each address that is no farther from the next object than from its own, those two."""
        objects, pairs = self._disassembly.objects, {}
        for address in addresses:
            if 0 < (n := self._following(address)) < len(objects) and self.object_at(address):
                own, following = objects[n - 1], objects[n]
                if following.address - address <= min(address - own.address, _FARTHEST_FOLDED):
                    pairs[n] = own, following
        return list(pairs.values())

    def index(self, data: DataObject) -> int:
        """The object's index in `Program.variables`."""
        if data.address not in self._indices:
            variables = self._program.variables
            index = self._indices[data.address] = len(variables)
            name, held = data.name.removesuffix(_MANAGED), data.pointers
            if managed := self._addresses.get(data.name + _MANAGED):
                name, held = f"{name}.pointer", [(0, managed)]
            image, pointers = bytearray(data.initial), list[tuple[int, int, int]]()
            variables.append((name, data.is_constant, b"", data.size, pointers))
            for position, address in held:
                image = image.ljust(data.size, b"\0")
                if target := self.object_at(address):
                    pointers.append((position, self.index(target), address - target.address))
                else:
                    code_address = CODE_APERTURE << 32 | address
                    image[position : position + 8] = code_address.to_bytes(8, "little")
            variables[index] = name, data.is_constant, bytes(image), data.size, pointers
        return self._indices[data.address]
