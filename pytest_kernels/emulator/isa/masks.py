"""Converts between a 64-bit mask, which every lane holds, and each lane's own bit of it."""

from __future__ import annotations

from pytest_kernels.emulator.lower.code import MASK64, TRUE, ZERO, Code, Reg


def of_lanes(code: Code, flags: Reg) -> Reg:
    """`flags` must be 0 or 1 in each lane."""
    if flags in (ZERO, TRUE):
        return code.literal(-flags, wide=True)
    return code.op("ballot", flags, wide=True)


def lanes_of(code: Code, mask: Reg) -> Reg:
    if ballot := code.made_by(mask, "ballot"):
        return ballot.ins[0]
    if code.literals.get(mask) in (0, MASK64):
        return TRUE if code.literals[mask] else ZERO
    return code.op("own_bit", mask)
