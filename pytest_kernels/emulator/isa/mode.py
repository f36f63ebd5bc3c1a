"""The MODE register, which sets how floats are rounded and flushed, at each instruction.

Lowering needs its value, so that is followed through the graph from the kernel descriptor.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.blocks import ENTRY, Graph
from pytest_kernels.emulator.isa.syntax import Instruction
from pytest_kernels.emulator.lower.code import MASK32, Flushing
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import FLOAT, Scalar

# The number by which `s_setreg_b32` and `s_getreg_b32` know it.
MODE = 1
_ROUNDINGS = (Rounding.NEAREST, Rounding.UP, Rounding.DOWN, Rounding.TO_ZERO)
# The first of the two bits that keep subnormal operands and results.
_DENORMAL_BITS = {"float": 4, "half": 6, "double": 6}
_DX10_CLAMP, _IEEE, _FP16_OVERFLOW = 1 << 8, 1 << 9, 1 << 23
_FOR_FLOATS = 0xFF | _DX10_CLAMP | _IEEE | _FP16_OVERFLOW


class Field(NamedTuple):
    """The bits of a hardware register that an instruction names."""

    register: int
    offset: int
    mask: int

    @staticmethod
    def of(instruction: Instruction) -> Field:
        bits = instruction.immediate
        offset = bits >> 6 & 31
        return Field(bits & 63, offset, (2 << (bits >> 11)) - 1 << offset & MASK32)


@dataclass(frozen=True)
class Mode:
    # The bits that are not known are 0.
    bits: int
    known: int = MASK32

    @property
    def is_known_for_floats(self) -> bool:
        return not _FOR_FLOATS & ~self.known

    @property
    def is_ieee(self) -> bool:
        return bool(self.bits & _IEEE)

    @property
    def clamps_nan_to_zero(self) -> bool:
        return bool(self.bits & _DX10_CLAMP)

    @property
    def saturates_small_floats(self) -> bool:
        return bool(self.bits & _FP16_OVERFLOW)

    @cached_property
    def flushing(self) -> Flushing:
        operands, results = (
            frozenset(kind for kind, at in _DENORMAL_BITS.items() if not self.bits >> at + n & 1)
            for n in (0, 1)
        )
        return Flushing(operands, results)

    def rounding(self, type_: Scalar) -> Rounding:
        return _ROUNDINGS[self.bits >> (0 if type_ == FLOAT else 2) & 3]

    def read(self, field: Field) -> int | None:
        is_known = field.register == MODE and not field.mask & ~self.known
        return (self.bits & field.mask) >> field.offset if is_known else None

    def written(self, field: Field, value: int | None) -> Mode:
        bits = self.bits & ~field.mask | (value or 0) << field.offset & field.mask
        return Mode(bits, self.known & ~field.mask if value is None else self.known | field.mask)

    def joined(self, other: Mode) -> Mode:
        known = self.known & other.known & ~(self.bits ^ other.bits)
        return Mode(self.bits & known, known)


def _after(instruction: Instruction, mode: Mode, constants: dict[int, int]) -> Mode:
    """Also updates the SGPRs that are known, since code saves and restores the mode in them."""
    mnemonic, value = instruction.mnemonic, None
    if mnemonic.startswith(("s_setreg_", "s_mov_b32", "s_movk_i32")):
        source = instruction.operands[1]
        value = constants.get(source.registers[0]) if source.registers else source.value
    if mnemonic == "s_getreg_b32":
        value = mode.read(Field.of(instruction))
    value = value if isinstance(value, int) else None
    if mnemonic.startswith("s_setreg_") and (field := Field.of(instruction)).register == MODE:
        return mode.written(field, value)
    if mnemonic == "s_movk_i32" and value is not None and value & 0x8000:
        value |= ~0xFFFF
    for register in (*effects.writes(instruction), *instruction.indexed):
        constants.pop(register, None)
        if value is not None:
            constants[register] = value
    return mode


def modes_in(graph: Graph, initial: Mode) -> dict[int, Mode]:
    """The mode by each instruction's address. It is empty if no instruction sets the mode."""
    if not any(each.mnemonic.startswith("s_setreg_") for each in graph.instructions()):
        return {}
    modes, successors = {}, graph.successors()
    at_start, pending = {ENTRY: (initial, dict[int, int]())}, [ENTRY]
    while pending:
        label = pending.pop()
        mode, constants = at_start[label][0], dict(at_start[label][1])
        for instruction in graph.blocks[label].instructions:
            modes[instruction.address] = mode
            mode = _after(instruction, mode, constants)
        for successor in successors[label]:
            old_mode, old_constants = at_start.get(successor, (mode, constants))
            state = mode.joined(old_mode), dict(constants.items() & old_constants.items())
            if state != at_start.get(successor):
                at_start[successor] = state
                pending.append(successor)
    return modes
