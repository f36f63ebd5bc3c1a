"""The floating-point formats of 8 bits or fewer."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower.code import Code, Reg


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

    def decode(self, code: Code, field: Reg) -> Reg:
        return code.op("from_minifloat", field, imms=self)

    def encode(self, code: Code, double: Reg) -> Reg:
        return code.op("to_minifloat", double, imms=self)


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
