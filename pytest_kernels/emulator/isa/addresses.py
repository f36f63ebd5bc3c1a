"""Finds the addresses that code computes from `s_getpc_b64`: of functions, labels and variables."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping

from pytest_kernels.emulator.isa import effects
from pytest_kernels.emulator.isa.syntax import SCC, Instruction
from pytest_kernels.emulator.lower.code import MASK32, signed

# Code lies outside every buffer. This is the high half of its addresses.
CODE_APERTURE = 0x7E000000
# LLVM adds the offset at once. Generated assembly may first test its sign.
_LONGEST_SEQUENCE = 12

# Only the low half of an address is followed, since a code object is smaller than 4 GiB.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "s_mov_b32": lambda a: a,
    "s_abs_i32": lambda a: abs(signed(a, 32)),
    **{f"s_add_{type_}": operator.add for type_ in ("u32", "i32")},
    **{f"s_sub_{type_}": operator.sub for type_ in ("u32", "i32")},
}
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "s_cmp_ge_i32": lambda a, b: signed(a, 32) >= signed(b, 32),
    "s_cmp_lt_i32": lambda a, b: signed(a, 32) < signed(b, 32),
}


def branch_target(instruction: Instruction) -> int:
    return instruction.next + 4 * signed(instruction.immediate, 16)


def computed(at: Callable[[int], Instruction | None], start: Instruction) -> tuple[int, int] | None:
    """The address of the instruction that completes a sequence, and the address that it makes."""
    low = start.operands[0].registers[0]
    known, address = {low: start.next}, start.next
    for _ in range(_LONGEST_SEQUENCE):
        if (instruction := at(address)) is None or low not in known:
            break
        mnemonic, written = instruction.mnemonic, effects.writes(instruction)
        if mnemonic in ("s_addc_u32", "s_subb_u32") and low + 1 in written:
            return address, known[low]
        address = instruction.next
        if mnemonic.startswith("s_cbranch_scc") and known.get(SCC) == int(mnemonic[-1]):
            address = branch_target(instruction)
        values = list(_known_sources(instruction, known))
        for register in written:
            known.pop(register, None)
        if mnemonic in _ARITHMETIC and len(values) == len(instruction.operands) - 1:
            known[written[0]] = _ARITHMETIC[mnemonic](*values) & MASK32
        elif mnemonic in _TESTS and len(values) == 2:
            known[SCC] = _TESTS[mnemonic](*values)
    return None


def _known_sources(instruction: Instruction, known: Mapping[int, int]) -> Iterator[int]:
    for operand in instruction.operands[len(effects.results(instruction)) :]:
        value = known.get(operand.registers[0]) if operand.registers else operand.value
        if isinstance(value, int):
            yield value
