"""What the instructions of one kernel share while they are lowered."""

from __future__ import annotations

from pytest_kernels.cxx.libraries import is_library_file
from pytest_kernels.device.archs import Target
from pytest_kernels.device.disassembly import Disassembly
from pytest_kernels.emulator.isa import blocks, layout
from pytest_kernels.emulator.isa.descriptor import Descriptor
from pytest_kernels.emulator.isa.mode import Mode, modes_in
from pytest_kernels.emulator.isa.variables import Variables
from pytest_kernels.emulator.lower.tables import Position, Tables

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
        program = layout.new_program(disassembly, name, self.descriptor, self.architecture)
        first = disassembly.lines.get(start)
        super().__init__(program, target, self.positions(first.place if first else 0)[-1:])
        self.variables = Variables(disassembly, program)
        self.doubtful_pairs = self.variables.doubtful_pairs(self.graph.computed.values())

    def positions(self, place: int) -> list[Position]:
        return [Position(*at, is_library_file(at[0])) for at in self.disassembly.places[place]]
