"""Arithmetic and conversions that round in a given direction."""

from __future__ import annotations

from enum import IntEnum

from pytest_kernels.emulator.lower import floats, integers, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, Scalar


class Rounding(IntEnum):
    """These are in the order that core/ops/float_math.cpp expects."""

    NEAREST = 0
    TO_ZERO = 1
    DOWN = 2
    UP = 3


def apply(code: Code, name: str, *operands: Reg, rounding: Rounding, flushes: bool = False) -> Reg:
    """An fp32 result that is NaN is 0x7fffffff."""
    return code.sized(f"{name}_in_mode", *operands, imms=(rounding + 4 * flushes,))


def fma_to_odd(code: Code, *operands: Reg) -> Reg:
    """An fp32 that rounds to a 16-bit float as the exact a × b + c would."""
    down, up = (apply(code, "fma", *operands, rounding=way) for way in (Rounding.DOWN, Rounding.UP))
    return code.select(integers.wrap(code, down, 1), down, up)


def narrow(code: Code, type_: Scalar, reg: Reg, rounding: Rounding) -> Reg:
    """Convert an fp32 or fp64 register to `type_`."""
    nearest, source = floats.round_to(code, type_, reg), DOUBLE if code.wide[reg] else FLOAT
    if rounding == Rounding.NEAREST or type_.bits >= source.bits:
        return nearest
    # The wanted value is the nearest or its neighbour, whose bits differ from it by 1.
    sizes = [
        floats.absolute(code, source, x)
        for x in (floats.convert(code, nearest, type_, source), reg)
    ]
    result = code.op("sub32", nearest, floats.compare(code, "ogt", source, *sizes))
    if rounding != Rounding.TO_ZERO:
        outwards = code.op("add32", nearest, floats.compare(code, "olt", source, *sizes))
        choices = (outwards, result) if rounding == Rounding.DOWN else (result, outwards)
        result = code.select(integers.is_negative(code, source.bits, reg), *choices)
    return integers.wrap(code, result, type_.bits)


def from_integer(
    code: Code, reg: Reg, bits: int, type_: Scalar, is_signed: bool, rounding: Rounding
) -> Reg:
    if rounding == Rounding.NEAREST:
        return floats.from_integer(code, reg, bits, type_, is_signed)
    if bits <= 32:
        return narrow(
            code, type_, floats.from_integer(code, reg, bits, DOUBLE, is_signed), rounding
        )
    # Rounding twice in one direction is the same as rounding once.
    low, high = values.split(code, reg)
    parts = (
        floats.from_integer(code, high, 32, DOUBLE, is_signed),
        floats.constant(code, DOUBLE, 2.0**32),
        floats.from_integer(code, low, 32, DOUBLE, False),
    )
    return narrow(code, type_, apply(code, "fma", *parts, rounding=rounding), rounding)
