"""Conversions to and from the floats of 8 bits or fewer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.minifloats import Minifloat, Specials, minifloat
from pytest_kernels.emulator.lower.types import DOUBLE, Scalar, Vector
from pytest_kernels.emulator.lower.values import Value

_SCALED = "llvm.amdgcn.cvt.scalef32."


def _names(*parts: str) -> str:
    return " ".join(map(".".join, itertools.product(*map(str.split, parts))))


def _format(step: Step, position: int) -> Minifloat:
    return minifloat(step.name.split(".")[position], step.context.target)


def _decoded(step: Step, source: int, first: int, count: int) -> list[Reg]:
    code, format_, words = step.code, _format(step, -1), step.words(source)
    starts = (format_.bits * n for n in range(first, first + count))
    return [format_.decode(code, values.bit_field(code, words, at, format_.bits)) for at in starts]


def _encoded(step: Step, doubles: Sequence[Reg], old: Sequence[Reg] = (), slot: int = 0) -> Value:
    """Encode and pack `doubles`. Given `old` words, replace only the fields at `slot` in them."""
    code, format_ = step.code, _format(step, -2)
    if format_.specials == Specials.NONE:
        for reg in doubles:
            is_nan = floats.is_nan(code, DOUBLE, reg)
            step.fail("not-emulated", "a NaN converted to a format that has no NaN", is_nan)
    type_ = Vector(Scalar("int", format_.bits), step.plain.bits // format_.bits)
    fields = values.elements(code, Value(type_, words=old))
    start = slot * len(doubles)
    fields[start : start + len(doubles)] = [format_.encode(code, reg) for reg in doubles]
    return Value(step.type, words=values.words(code, Value(type_, fields)))


def _doubles(code: Code, operands: Sequence[Value]) -> list[Reg]:
    """The elements of the operands, interleaved and converted to doubles."""
    rows = zip(*(values.elements(code, operand) for operand in operands), strict=True)
    return [floats.convert(code, reg, operands[0].scalar, DOUBLE) for row in rows for reg in row]


@lowers("f32.fp8 f32.bf8 pk.f32.fp8 pk.f32.bf8", "llvm.amdgcn.cvt.")
def _widen(step: Step) -> Value:
    count = step.plain.count
    return Value(step.type, _decoded(step, 0, count * step.known(1), count))


@lowers("pk.fp8.f32 pk.bf8.f32", "llvm.amdgcn.cvt.")
def _narrow(step: Step) -> Value:
    return _encoded(step, _doubles(step.code, step.operands[:2]), step.words(2), step.known(3))


def _scale(step: Step, index: int) -> Reg:
    """Read an fp32 scale. Only its exponent is used, as an E8M0: 0 is 2^-127 and 255 is NaN."""
    code = step.code
    exponent = code.op("extract", step.reg(index), imms=(23, 8))
    power = code.op("ldexp64", floats.constant(code, DOUBLE, 2.0**-127), exponent, wide=True)
    is_nan = code.op("eq32", exponent, code.literal(255))
    return code.select(is_nan, floats.constant(code, DOUBLE, math.nan), power)


def _scaled_up(step: Step, source: int, first: int, count: int) -> list[Reg]:
    code, scale = step.code, _scale(step, source + 1)
    wide = (floats.round_to(code, DOUBLE, reg) for reg in _decoded(step, source, first, count))
    return [floats.round_to(code, step.plain.element, code.sized("fmul", x, scale)) for x in wide]


@lowers(_names("f32", "fp8 bf8"), _SCALED)
@lowers(_names("pk", "f32 f16 bf16", "fp8 bf8 fp4"), _SCALED)
@lowers(_names("pk32", "f32 f16 bf16", "fp6 bf6"), _SCALED)
def _widen_scaled(step: Step) -> Value:
    count, slot = step.plain.count, 0 if ".pk32." in step.name else step.known(2)
    return Value(step.type, _scaled_up(step, 0, count * slot, count))


@lowers(_names("f16", "fp8 bf8"), _SCALED)
def _widen_scaled_into_half(step: Step) -> Value:
    halves = step.elements(0)
    (halves[step.known(4)],) = _scaled_up(step, 1, step.known(3), 1)
    return Value(step.type, halves)


def _scaled_down(step: Step, first: int, scale: int) -> list[Reg]:
    doubles = _doubles(step.code, step.operands[first:scale])
    return [step.code.sized("fdiv", reg, _scale(step, scale)) for reg in doubles]


@lowers(_names("pk", "fp8 bf8 fp4", "f32 f16 bf16"), _SCALED)
def _narrow_scaled_pair(step: Step) -> Value:
    return _encoded(step, _scaled_down(step, 1, -2), step.words(0), step.known(-1))


@lowers(_names("pk32", "fp6 bf6", "f16 bf16") + " " + _names("2xpk16", "fp6 bf6", "f32"), _SCALED)
def _narrow_scaled_block(step: Step) -> Value:
    return _encoded(step, _scaled_down(step, 0, -1))
