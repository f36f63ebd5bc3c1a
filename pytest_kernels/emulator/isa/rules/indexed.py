"""Moves to and from a register that `m0` chooses. isa/indexing.py finds them."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.syntax import M0
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import I32, I64


@lowers("s_set_gpr_idx_(on|idx)")
def _set_index(step: Step, _: str) -> None:
    """The hardware keeps the index in the low byte of `m0`, and the mode above it."""
    step.registers.write([M0], [step.code.op("extract", step.get(0), imms=(0, 8))])


@lowers("s_set_gpr_idx_off")
def _end_indexing(step: Step) -> None:
    """The moves before it are already marked."""


def _choices(step: Step, count: int) -> Iterator[tuple[Reg, range]]:
    """For each index, whether it is the one, and its registers."""
    code, index, reach = step.code, step.registers.read(M0), step.instruction.indexed
    for number in range(0, len(reach) - count + 1, count):
        yield code.op("eq32", index, code.literal(number)), reach[number : number + count]


@lowers("[sv]_movrels_b(32|64)")
def _read(step: Step, bits: str) -> None:
    code, read = step.code, step.registers.read
    words = [code.undefined(32)] * (int(bits) // 32)
    for is_chosen, registers in _choices(step, len(words)):
        words = [code.select(is_chosen, read(r), w) for r, w in zip(registers, words, strict=True)]
    step.set_words(0, words)


@lowers("[sv]_movreld_b(32|64)")
def _write(step: Step, bits: str) -> None:
    code, read = step.code, step.registers.read
    words = values.split(code, step.get(1, I64 if bits == "64" else I32))
    for is_chosen, registers in _choices(step, len(words)):
        new = [code.select(is_chosen, w, read(r)) for r, w in zip(registers, words, strict=True)]
        step.registers.write(registers, new)
