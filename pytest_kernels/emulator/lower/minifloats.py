"""The floating-point formats of 8 bits or fewer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower import floats, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.packing import Refuse
from pytest_kernels.emulator.lower.types import DOUBLE, Scalar, Vector
from pytest_kernels.emulator.lower.values import Value


class Specials(IntEnum):
    NONE = 0
    NAN_FOR_MINUS_ZERO = 1
    NAN_AT_TOP = 2
    IEEE = 3


class Minifloat(NamedTuple):
    """A format's parameters, in the order that core/ops/small_floats.h reads them."""

    bits: int
    mantissa_bits: int
    bias: int
    specials: Specials

    @property
    def largest(self) -> float:
        reserved = {Specials.IEEE: 1 << self.mantissa_bits, Specials.NAN_AT_TOP: 1}
        top = (1 << self.bits - 1) - 1 - reserved.get(self.specials, 0)
        exponent, mantissa = divmod(top, 1 << self.mantissa_bits)
        return math.ldexp(1 + mantissa / (1 << self.mantissa_bits), exponent - self.bias)

    def decode(self, code: Code, field: Reg) -> Reg:
        return code.op("from_minifloat", field, imms=self)

    def encode(self, code: Code, double: Reg) -> Reg:
        return code.op("to_minifloat", double, imms=self)

    def unpack(self, code: Code, words: Sequence[Reg], slot: int, count: int) -> list[Reg]:
        """One run of `count` fields, as fp32."""
        starts = (self.bits * n for n in range(slot * count, (slot + 1) * count))
        return [self.decode(code, values.bit_field(code, words, at, self.bits)) for at in starts]

    def pack(
        self, code: Code, doubles: Sequence[Reg], old: Sequence[Reg], slot: int, refuse: Refuse
    ) -> list[Reg]:
        """The words `old`, with one run of their fields replaced."""
        if self.specials == Specials.NONE:
            for reg in doubles:
                is_nan = floats.is_nan(code, DOUBLE, reg)
                refuse("a NaN converted to a format that has no NaN", is_nan)
        type_ = Vector(Scalar("int", self.bits), max(len(doubles), 32 * len(old) // self.bits))
        fields = values.elements(code, Value(type_, words=old))
        start = slot * len(doubles)
        fields[start : start + len(doubles)] = [self.encode(code, reg) for reg in doubles]
        return values.words(code, Value(type_, fields))


_FNUZ = {
    "fp8": Minifloat(8, 3, 8, Specials.NAN_FOR_MINUS_ZERO),
    "bf8": Minifloat(8, 2, 16, Specials.NAN_FOR_MINUS_ZERO),
}
OCP = {
    "fp8": Minifloat(8, 3, 7, Specials.NAN_AT_TOP),
    "bf8": Minifloat(8, 2, 15, Specials.IEEE),
    "fp6": Minifloat(6, 3, 1, Specials.NONE),
    "bf6": Minifloat(6, 2, 3, Specials.NONE),
    "fp4": Minifloat(4, 1, 1, Specials.NONE),
}


def minifloat(name: str, target: Target) -> Minifloat:
    return (_FNUZ if target.fnuz else OCP)[name]


def _scale(code: Code, scale: Reg) -> Reg:
    """Only the exponent of an fp32 scale is used, as an E8M0: 0 is 2^-127 and 255 is NaN."""
    exponent = code.op("extract", scale, imms=(23, 8))
    power = code.op("ldexp64", floats.constant(code, DOUBLE, 2.0**-127), exponent, wide=True)
    is_nan = code.op("eq32", exponent, code.literal(255))
    return code.select(is_nan, floats.constant(code, DOUBLE, math.nan), power)


def scaled_up(code: Code, reg: Reg, scale: Reg, to: Scalar) -> Reg:
    """An fp32 times a scale."""
    product = code.sized("fmul", floats.round_to(code, DOUBLE, reg), _scale(code, scale))
    return floats.round_to(code, to, product)


def scaled_down(code: Code, double: Reg, scale: Reg) -> Reg:
    return code.sized("fdiv", double, _scale(code, scale))
