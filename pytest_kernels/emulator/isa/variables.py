"""Adds a code object's variables to a program."""

from __future__ import annotations

import bisect

from pytest_kernels.device.disassembly import DataObject, Disassembly
from pytest_kernels.emulator.isa.addresses import CODE_APERTURE
from pytest_kernels.emulator.program import Program

# Clang stores a `__managed__` variable under its name with this suffix. The name itself is that of
# a null pointer, which the runtime points at the variable.
_MANAGED = ".managed"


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
        """The object that holds an address or ends there, or else the one just before it."""
        objects = self._disassembly.objects
        index = bisect.bisect_right(objects, address, key=lambda each: each.address)
        return objects[index - 1] if index and address not in self._disassembly.lines else None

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
