"""What the instructions of one kernel share while they are lowered."""

from __future__ import annotations

import bisect

from pytest_kernels.cxx.libraries import is_library_file
from pytest_kernels.device.archs import Target
from pytest_kernels.device.disassembly import DataObject, Disassembly
from pytest_kernels.emulator.isa import blocks
from pytest_kernels.emulator.isa.addresses import CODE_APERTURE
from pytest_kernels.emulator.isa.descriptor import Descriptor
from pytest_kernels.emulator.isa.mode import Mode, modes_in
from pytest_kernels.emulator.lower.tables import Position, Tables
from pytest_kernels.emulator.program import Program

# Hardware that preloads arguments skips the code which loads them for older firmware.
_PRELOAD_PROLOGUE_BYTES = 256


class Context(Tables):
    def __init__(self, disassembly: Disassembly, name: str, target: Target) -> None:
        self.disassembly, self.kernel = disassembly, disassembly.kernels[name]
        self.architecture = target.architecture
        self.descriptor = Descriptor.read(self.kernel.descriptor, self.architecture)
        start = self.kernel.address + (_PRELOAD_PROLOGUE_BYTES if self.descriptor.preloaded else 0)
        self.graph = blocks.graph_from(disassembly, start, self.descriptor.vgprs)
        self.initial_mode = Mode(self.descriptor.mode)
        self.modes = modes_in(self.graph, self.initial_mode)
        program = Program(code_object_version=disassembly.code_object_version, sets_exec=True)
        first = disassembly.lines.get(start)
        super().__init__(program, target, self.positions(first.place if first else 0))
        self._variables: dict[int, int] = {}

    def positions(self, place: int) -> list[Position]:
        return [Position(*at, is_library_file(at[0])) for at in self.disassembly.places[place]]

    def object_at(self, address: int) -> DataObject | None:
        """The object that holds an address or ends there, or else the one just before it."""
        objects = self.disassembly.objects
        index = bisect.bisect_right(objects, address, key=lambda each: each.address)
        return objects[index - 1] if index and address not in self.disassembly.lines else None

    def variable(self, data: DataObject) -> int:
        """The object's index in `Program.variables`."""
        if data.address not in self._variables:
            index = self._variables[data.address] = len(self.program.variables)
            image, pointers = bytearray(data.initial), list[tuple[int, int, int]]()
            self.program.variables.append((data.name, data.is_constant, b"", data.size, pointers))
            for position, address in data.pointers:
                image = image.ljust(data.size, b"\0")
                if target := self.object_at(address):
                    pointers.append((position, self.variable(target), address - target.address))
                else:
                    code_address = CODE_APERTURE << 32 | address
                    image[position : position + 8] = code_address.to_bytes(8, "little")
            entry = data.name, data.is_constant, bytes(image), data.size, pointers
            self.program.variables[index] = entry
        return self._variables[data.address]
