"""AMD's float instructions beyond arithmetic. Approximate ones are computed to within an ulp."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable

from pytest_kernels.emulator.lower import floats, integers
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, Scalar

# How many bits of 2/π the hardware holds.
_TWO_OVER_PI_BITS = 1201


def transcendental(code: Code, name: str, type_: Scalar, a: Reg) -> Reg:
    """In fp32 these instructions flush subnormals to zero, regardless of the denormal mode."""
    if type_ != FLOAT:
        wide = floats.convert(code, floats.as_operand(code, type_, a), type_, DOUBLE)
        result = floats.round_to(code, type_, floats.hardware_function(code, name, wide))
        return floats.as_result(code, type_, result)
    a = code.op("flush32", a)
    if name == "sqrt":
        return code.op("sqrt32", a)
    if name == "rcp":
        return code.op("flush32", code.op("fdiv32", floats.constant(code, FLOAT, 1), a))
    wide = floats.hardware_function(code, name, floats.round_to(code, DOUBLE, a))
    return code.op("flush32", floats.round_to(code, FLOAT, wide))


def scale(code: Code, type_: Scalar, a: Reg, by: Reg) -> Reg:
    """`ldexp`, for a 32-bit exponent."""
    wide = floats.convert(code, floats.as_operand(code, type_, a), type_, DOUBLE)
    scaled = code.op("ldexp64", wide, by, wide=True)
    return floats.as_result(code, type_, floats.round_to(code, type_, scaled))


def exponent(code: Code, type_: Scalar, bits: int, a: Reg) -> Reg:
    wide = floats.widen(code, type_, floats.as_operand(code, type_, a))
    found = code.sized("frexp_exp", wide, wide=False)
    return integers.resize(code, found, 32, bits, is_signed=True)


def fraction(code: Code, type_: Scalar, a: Reg) -> Reg:
    rest = floats.apply(code, "fsub", type_, a, floats.apply(code, "floor", type_, a))
    one = floats.constant(code, type_, 1)
    below_one = code.like(one, code.literals[one] - 1)
    return code.select(floats.compare(code, "oge", type_, rest, one), below_one, rest)


def extreme_or_nan(code: Code, name: str, type_: Scalar, a: Reg, b: Reg) -> Reg:
    """IEEE 754's `minimum` or `maximum`, which pass a NaN on. `name` is min or max."""
    has_nan = floats.compare(code, "uno", type_, a, b)
    number = floats.apply(code, f"{name}num", type_, a, b)
    return code.select(has_nan, floats.constant(code, type_, math.nan), number)


def median(
    code: Code, type_: Scalar, extreme: Callable[[str, Reg, Reg], Reg], a: Reg, b: Reg, c: Reg
) -> Reg:
    """With a NaN, it is the least of the three. `extreme` takes "min" or "max" first."""
    has_nan = code.op(
        "or32", floats.compare(code, "uno", type_, a, b), floats.is_nan(code, type_, c)
    )
    least = extreme("min", a, b)
    middle = extreme("max", least, extreme("min", extreme("max", a, b), c))
    return code.select(has_nan, extreme("min", least, c), middle)


@functools.cache
def _segments_of_two_over_pi() -> list[int]:
    """The 53 bits from each position of 2/π, which Machin's formula gives, as whole doubles."""
    bits = _TWO_OVER_PI_BITS
    one = 1 << bits + 32

    def arctan_of_inverse(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1)) // (2 * n + 1) for n in range(bits // 4))

    fixed = (one << bits + 1) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))
    segments = ((fixed << skipped) % (1 << bits) >> bits - 53 for skipped in range(bits))
    return [struct.unpack("<q", struct.pack("<d", segment))[0] for segment in segments]


def segment_of_two_over_pi(code: Code, angle: Reg, number: Reg) -> Reg:
    """`v_trig_preop_f64`: 53 of the bits of 2/π that are needed to reduce an angle."""
    field = code.op("extract", code.op("high", angle), imms=(20, 11))
    first = code.op("smax32", code.op("sub32", field, code.literal(1077)), ZERO)
    skipped = code.op("add_scaled32", first, code.op("extract", number, imms=(0, 5)), imms=(53,))
    segment = code.op("look_up64", skipped, imms=_segments_of_two_over_pi(), wide=True)
    # For the largest angles it is scaled up, so that it does not underflow.
    is_large = code.op("uge32", field, code.literal(1968))
    top = code.select(is_large, code.literal(128 - 53), code.literal(-53))
    return code.op("ldexp64", segment, code.op("sub32", top, skipped), wide=True)
