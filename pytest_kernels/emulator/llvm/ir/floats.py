"""Reads floating-point literals, in each form that LLVM has printed."""

from __future__ import annotations

import functools
import re
from fractions import Fraction

from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, FLOAT, HALF, Scalar

_FRACTION_BITS = {HALF: 10, BFLOAT: 7, FLOAT: 23, DOUBLE: 52}
# The bits in the literal's own type: `f0x` since LLVM 23, and before that only for 16-bit types.
_OWN_BITS = re.compile(r"(?:f0x|0x[HR])([\dA-F]+)")
_DOUBLE_BITS = re.compile(r"0x[\dA-F]{1,16}")
_SIGNED = re.compile(r"([-+]?)(?:(inf)|qnan|(s?)nan\((0x[\dA-F]+)\)|(\d+\.\d*(?:e[-+]?\d+)?))")


@functools.lru_cache(maxsize=4096)
def float_bits(text: str, type_: Scalar) -> int:
    """Raises ValueError if `text` is not a literal of the type."""
    if type_ not in _FRACTION_BITS:
        raise ValueError(text)
    if (own := _OWN_BITS.fullmatch(text)) and 4 * len(own[1]) == type_.bits:
        return int(own[1], 16)
    if _DOUBLE_BITS.fullmatch(text):
        return _from_double(int(text, 16), type_)
    if not (signed := _SIGNED.fullmatch(text)):
        raise ValueError(text)
    sign, is_infinite, is_signalling, payload, decimal = signed.groups()
    if decimal:
        magnitude = _nearest(Fraction(decimal), type_)
    else:
        quiet = 0 if is_infinite or is_signalling else 1 << _FRACTION_BITS[type_] - 1
        magnitude = _infinity(type_) | quiet | int(payload or "0", 16)
    return (sign == "-") << type_.bits - 1 | magnitude


def _infinity(type_: Scalar) -> int:
    return (1 << type_.bits - 1) - (1 << _FRACTION_BITS[type_])


def _from_double(bits: int, type_: Scalar) -> int:
    """Before LLVM 23, a float too was printed as the bits of a double. A NaN keeps its payload."""
    sign, exponent, fraction = bits >> 63, bits >> 52 & 0x7FF, bits % (1 << 52)
    if exponent == 0x7FF:
        magnitude = _infinity(type_) | fraction >> 52 - _FRACTION_BITS[type_]
    else:
        significand = fraction | bool(exponent) << 52
        magnitude = _nearest(significand * Fraction(2) ** (max(exponent, 1) - 1075), type_)
    return sign << type_.bits - 1 | magnitude


def _nearest(value: Fraction, type_: Scalar) -> int:
    """Rounds once, to nearest even, as LLVM does. Going through a double would round twice."""
    if not value:
        return 0
    fraction_bits = _FRACTION_BITS[type_]
    lowest = 2 - (1 << type_.bits - fraction_bits - 2)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent = max(exponent - (value < Fraction(2) ** exponent), lowest)
    significand = round(value / Fraction(2) ** (exponent - fraction_bits))
    # A normal number's leading bit adds one to the exponent's field.
    return min((exponent - lowest << fraction_bits) + significand, _infinity(type_))
