"""Dot products of the elements packed in two words."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.device.archs import Architecture
from pytest_kernels.emulator.lower import floats, integers
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.packing import Refuse
from pytest_kernels.emulator.lower.types import DOUBLE, Scalar

Factors = Sequence[Sequence[Reg]]


def of_integers(
    code: Code, factors: Factors, total: Reg, signs: Sequence[bool], clamps: bool
) -> Reg:
    """`signs` says whether each factor is signed, and then whether the sum is."""
    bits, width = 32 // len(factors[0]), 64 if clamps else 32
    a, b = (
        [integers.resize(code, field, bits, width, signs[n]) for field in factors[n]]
        for n in (0, 1)
    )
    total = integers.resize(code, total, 32, width, signs[2])
    for x, y in zip(a, b, strict=True):
        total = code.sized("add", total, code.sized("mul", x, y))
    return integers.saturate(code, total, 32, signs[2]) if clamps else total


def sum_of_products(code: Code, total: Reg, a: Sequence[Reg], b: Sequence[Reg]) -> Reg:
    """Add the products in fp64, since the ISA guides do not specify intermediate rounding."""
    for x, y in zip(a, b, strict=True):
        total = code.sized("fma", *(floats.round_to(code, DOUBLE, reg) for reg in (x, y)), total)
    return total


def of_halves(code: Code, chip: Architecture, type_: Scalar, factors: Factors, total: Reg) -> Reg:
    """The factors are 16-bit floats. `total` and the result are fp64."""
    if chip.flushes_16_bit_inputs:
        factors = [[floats.flush(code, type_, reg) for reg in regs] for regs in factors]
    a, b = ([floats.widen(code, type_, reg) for reg in regs] for regs in factors)
    return sum_of_products(code, total, a, b)


def require_unit_range(code: Code, total: Reg, refuse: Refuse) -> None:
    """The ISA guides clamp a float result to [0, 1], but the device library's fallback does not."""
    zero, one = (floats.constant(code, DOUBLE, limit) for limit in (0, 1))
    below = floats.compare(code, "ult", DOUBLE, total, zero)
    is_outside = code.op("or32", below, floats.compare(code, "ogt", DOUBLE, total, one))
    refuse("a clamped float dot product outside [0, 1]", is_outside)
