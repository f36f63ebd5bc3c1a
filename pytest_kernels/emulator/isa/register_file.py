"""A wave's registers while it is lowered, and the `exec` mask that guards its vector registers.

Every wave operation runs on all lanes, and a scalar register holds the same value in each. A vector
register has two values: one that is right for the enabled lanes, and one that the others keep. They
are merged only when `exec` changes, so a loop that leaves `exec` alone pays nothing for it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from pytest_kernels.emulator.isa import effects, masks
from pytest_kernels.emulator.isa.blocks import ENTRY, Graph
from pytest_kernels.emulator.isa.syntax import EXEC, REGISTERS, VGPRS, Instruction
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import Reg, WaveOp
from pytest_kernels.emulator.lower.function import FunctionBuilder
from pytest_kernels.emulator.lower.registers import Registers

# Each lane's own bit of `exec`. A kept value is known by its register's number plus `_KEPT`.
_ENABLED, _KEPT = -1, REGISTERS
_EXEC = (EXEC, EXEC + 1)


def _after(instruction: Instruction, unmerged: set[int], assigned: set[int]) -> None:
    """Updates both sets as lowering the instruction will."""
    written = effects.writes(instruction)
    if "movreld" in instruction.mnemonic:
        written += instruction.indexed
    vectors = {each for each in written if each >= VGPRS}
    assigned.update(written)
    assigned.update(each + _KEPT for each in vectors - unmerged)
    if effects.ignores_exec(instruction):
        assigned.update(each + _KEPT for each in vectors)
        unmerged -= vectors
    else:
        unmerged |= vectors
    if EXEC in written or EXEC + 1 in written:
        assigned.update((_ENABLED, *_EXEC, *unmerged, *(each + _KEPT for each in unmerged)))
        unmerged.clear()


def _analyse(graph: Graph, order: Sequence[str]) -> tuple[dict[str, set[int]], dict[str, set[int]]]:
    """For each block, the registers that may be unmerged at its start, and those it assigns."""
    at_start: dict[str, set[int]] = {label: set() for label in order}
    assigned: dict[str, set[int]] = {}
    successors, pending = graph.successors(), set(order)
    while pending:
        for label in order:
            if label not in pending:
                continue
            pending.remove(label)
            unmerged, assigned[label] = set(at_start[label]), set()
            for instruction in graph.blocks[label].instructions:
                _after(instruction, unmerged, assigned[label])
            for successor in successors[label]:
                if not unmerged <= at_start[successor]:
                    at_start[successor] |= unmerged
                    pending.add(successor)
    return at_start, assigned


class RegisterFile:
    def __init__(self, builder: FunctionBuilder, graph: Graph) -> None:
        self._code = builder.code
        order = [node for node in builder.order if isinstance(node, str)]
        self._unmerged_at, assigned = _analyse(graph, order)
        for label in order:
            # Completing the address of a variable replaces its low half too.
            made = (
                each for each in graph.blocks[label].instructions if each.address in graph.computed
            )
            assigned[label].update(each.operands[0].registers[0] - 1 for each in made)
        assigned[ENTRY] = {_ENABLED, *range(VGPRS + 3), *range(VGPRS + _KEPT, VGPRS + _KEPT + 3)}
        self.values = Registers(builder, assigned)
        self._unmerged: set[int] = set()
        # The latest operation that told the core of a new mask.
        self.exec_change: WaveOp | None = None

    def start(self, label: str) -> None:
        self.values.block, self._unmerged = label, set(self._unmerged_at[label])

    def initialise(self, initial: Mapping[int, Reg], enabled: Reg) -> None:
        """Sets the registers that the hardware sets when a wave starts."""
        for register, value in initial.items():
            self.write_all_lanes(register, value)
        self.write_exec(masks.of_lanes(self._code, enabled))

    @property
    def enabled(self) -> Reg:
        """1 in the lanes whose bit of `exec` is set, and 0 in the others."""
        return self.values.read(_ENABLED, 32)

    def read(self, register: int) -> Reg:
        """The value of a scalar register, or that of a vector register in the enabled lanes."""
        return self.values.read(register, 32)

    def read_all_lanes(self, register: int) -> Reg:
        value = self.read(register)
        if register not in self._unmerged:
            return value
        kept = self.read(register + _KEPT)
        return value if kept == value else self._code.select(self.enabled, value, kept)

    def write(self, registers: Sequence[int], words: Sequence[Reg]) -> None:
        """Writes scalar registers, or the enabled lanes of vector registers."""
        if registers[0] in _EXEC:
            new = dict(zip(registers, words, strict=True))
            return self.write_exec(values.join(self._code, [*self._with(_EXEC, new)]))
        for register, word in zip(registers, words, strict=True):
            if register >= VGPRS and register not in self._unmerged:
                self.values.write(register + _KEPT, self.read(register))
                self._unmerged.add(register)
            self.values.write(register, word)
        return None

    def _with(self, registers: Iterable[int], new: Mapping[int, Reg]) -> Iterable[Reg]:
        return (new[each] if each in new else self.read(each) for each in registers)

    def write_all_lanes(self, register: int, value: Reg) -> None:
        """Only an instruction that `effects.ignores_exec` may do this."""
        self.values.write(register, value)
        if register >= VGPRS:
            self.values.write(register + _KEPT, value)
            self._unmerged.discard(register)

    def settle_exec(self) -> None:
        """Makes `exec` defined as a scalar. The lanes' own bits of it stay as they are."""
        mask = values.join(self._code, [self.read(each) for each in _EXEC])
        self._write_halves(self._code.op("settle", mask, imms=(True,), wide=True))

    def write_exec(self, mask: Reg) -> None:
        for register in sorted(self._unmerged):
            self.write_all_lanes(register, self.read_all_lanes(register))
        self.values.write(_ENABLED, masks.lanes_of(self._code, mask))
        self.exec_change = self._code.emit("set_exec", [mask, self.enabled])
        self._write_halves(mask)

    def _write_halves(self, mask: Reg) -> None:
        for register, word in zip(_EXEC, values.split(self._code, mask), strict=True):
            self.values.write(register, word)
