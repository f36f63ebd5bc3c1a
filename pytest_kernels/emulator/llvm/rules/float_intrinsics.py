"""Floating-point intrinsics. Those that the hardware approximates are computed to within an ulp."""

from __future__ import annotations

import functools
import math
import struct

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, rounding
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, HALF, I32, Scalar, Struct
from pytest_kernels.emulator.lower.values import Value

_SYNONYMS = {
    "fmuladd": "fma",
    "nearbyint": "rint",
    "roundeven": "rint",
    "minimumnum": "minnum",
    "maximumnum": "maxnum",
    "fmin": "minnum",
    "fmax": "maxnum",
}


def _operation(step: Step) -> str:
    name = step.name.rpartition(".")[2]
    return _SYNONYMS.get(name, name)


def _type(step: Step) -> Scalar:
    return step.operands[0].scalar


@lowers(
    "fma fmuladd sqrt floor ceil trunc rint nearbyint roundeven round exp exp2 exp10 log log2 "
    "log10 sin cos pow minnum maxnum minimumnum maximumnum",
    "llvm.",
)
def _direct(step: Step) -> Value:
    if step.name == "llvm.sqrt" and _type(step) == FLOAT and step.may_approximate:
        return step.each(lambda a: step.code.op("sqrt32", floats.flush(step.code, FLOAT, a)))
    return step.each(lambda *regs: floats.apply(step.code, _operation(step), _type(step), *regs))


@lowers("llvm.canonicalize")
def _canonicalize(step: Step) -> Value:
    code, type_ = step.code, _type(step)
    return step.each(lambda a: floats.as_result(code, type_, floats.as_operand(code, type_, a)))


@lowers("llvm.fabs")
def _absolute(step: Step) -> Value:
    return step.each(lambda a: floats.absolute(step.code, _type(step), a))


@lowers("llvm.copysign")
def _copy_sign(step: Step) -> Value:
    return step.each(lambda a, b: floats.copy_sign(step.code, _type(step), a, b))


@lowers("minimum maximum vector.reduce.fminimum vector.reduce.fmaximum", "llvm.")
def _extreme_or_nan(step: Step) -> Value:
    code, type_ = step.code, _type(step)
    name = "minnum" if step.name.endswith("minimum") else "maxnum"

    def extreme(a: Reg, b: Reg) -> Reg:
        has_nan = floats.compare(code, "uno", type_, a, b)
        number = floats.apply(code, name, type_, a, b)
        return code.select(has_nan, floats.constant(code, type_, math.nan), number)

    if "reduce" in step.name:
        return step.result(functools.reduce(extreme, step.elements(0)))
    return step.each(extreme)


@lowers("llvm.powi")
def _whole_power(step: Step) -> Value:
    code, type_, bits = step.code, _type(step), step.operands[1].scalar.bits

    def power(a: Reg, whole: Reg) -> Reg:
        exponent = floats.from_integer(code, whole, bits, DOUBLE, is_signed=True)
        base = floats.convert(code, a, type_, DOUBLE)
        return floats.round_to(code, type_, code.sized("pow", base, exponent))

    return step.each(power)


@lowers("fadd fmul fmin fmax", "llvm.vector.reduce.")
def _reduce(step: Step) -> Value:
    combine = functools.partial(floats.apply, step.code, _operation(step), _type(step))
    regs = [reg for index in range(len(step.operands)) for reg in step.elements(index)]
    return step.result(functools.reduce(combine, regs))


@lowers("llvm.is.fpclass llvm.amdgcn.class")
def _is_class(step: Step) -> Value:
    return step.each(lambda a, classes: floats.is_class(step.code, _type(step), a, classes))


@lowers("llvm.ldexp llvm.amdgcn.ldexp")
def _scale(step: Step) -> Value:
    code, type_, bits = step.code, _type(step), step.operands[1].scalar.bits

    def scale(a: Reg, by: Reg) -> Reg:
        wide = floats.convert(code, floats.as_operand(code, type_, a), type_, DOUBLE)
        scaled = code.op("ldexp64", wide, integers.resize(code, by, bits, 32, True), wide=True)
        return floats.as_result(code, type_, floats.round_to(code, type_, scaled))

    return step.each(scale)


def _exponent(code: Code, type_: Scalar, bits: int, a: Reg) -> Reg:
    wide = floats.widen(code, type_, floats.as_operand(code, type_, a))
    exponent = code.sized("frexp_exp", wide, wide=False)
    return integers.resize(code, exponent, 32, bits, is_signed=True)


@lowers("llvm.amdgcn.frexp.mant")
def _mantissa(step: Step) -> Value:
    return step.each(lambda a: floats.apply(step.code, "frexp_mant", _type(step), a))


@lowers("llvm.amdgcn.frexp.exp")
def _exponent_of(step: Step) -> Value:
    return step.each(functools.partial(_exponent, step.code, _type(step), step.plain.bits))


@lowers("llvm.frexp")
def _fraction_and_exponent(step: Step) -> Value:
    code, type_ = step.code, _type(step)
    second = Value(step.type.fields[1] if isinstance(step.type, Struct) else I32)
    regs = step.elements(0)
    mantissas = [floats.apply(code, "frexp_mant", type_, a) for a in regs]
    exponents = [_exponent(code, type_, second.scalar.bits, a) for a in regs]
    members = [Value(step.operands[0].type, mantissas), Value(second.type, exponents)]
    return Value(step.type, members=members)


@lowers("lrint llrint lround llround", "llvm.")
def _round_to_integer(step: Step) -> Value:
    code, type_, name = step.code, _type(step), _operation(step).lstrip("l")
    bits = step.plain.element.bits
    return step.each(
        lambda a: floats.to_integer(code, floats.apply(code, name, type_, a), type_, bits, True)
    )


@lowers("fptosi.sat fptoui.sat", "llvm.")
def _saturate(step: Step) -> Value:
    code, bits, is_signed = step.code, step.plain.element.bits, "fptosi" in step.name
    return step.each(lambda a: floats.to_saturated(code, a, _type(step), bits, is_signed))


@lowers("rcp rsq sqrt exp2 log sin cos", "llvm.amdgcn.")
def _transcendental(step: Step) -> Value:
    """In fp32 these instructions flush subnormals to zero, regardless of the denormal mode."""
    code, type_ = step.code, _type(step)

    def flush(a: Reg) -> Reg:
        return code.sized("flush", a) if type_ == FLOAT else a

    wide = floats.convert(code, flush(step.reg(0)), type_, DOUBLE)
    return step.result(
        flush(floats.round_to(code, type_, floats.hardware_function(code, _operation(step), wide)))
    )


@lowers("llvm.amdgcn.fdiv.fast")
def _divide(step: Step) -> Value:
    return step.each(lambda a, b: floats.apply(step.code, "fdiv", FLOAT, a, b))


@lowers("llvm.amdgcn.fract")
def _fraction(step: Step) -> Value:
    code, type_, a = step.code, _type(step), step.reg(0)
    rest = floats.apply(code, "fsub", type_, a, floats.apply(code, "floor", type_, a))
    one = floats.constant(code, type_, 1)
    below_one = code.like(one, code.literals[one] - 1)
    return step.result(code.select(floats.compare(code, "oge", type_, rest, one), below_one, rest))


@lowers("llvm.amdgcn.fmed3")
def _median(step: Step) -> Value:
    code, type_ = step.code, _type(step)
    a, b, c = map(step.reg, range(3))
    least, most = (functools.partial(floats.apply, code, n, type_) for n in ("minnum", "maxnum"))
    has_nan = code.op(
        "or32", floats.compare(code, "uno", type_, a, b), floats.is_nan(code, type_, c)
    )
    median = most(least(a, b), least(most(a, b), c))
    return step.result(code.select(has_nan, least(least(a, b), c), median))


@lowers("llvm.amdgcn.cvt.pkrtz")
def _pack_towards_zero(step: Step) -> Value:
    halves = (rounding.narrow(step.code, HALF, step.reg(n), Rounding.TO_ZERO) for n in (0, 1))
    return Value(step.type, list(halves))


@functools.cache
def _two_over_pi(bits: int) -> int:
    """2/π as a fixed-point number with `bits` fractional bits, computed by Machin's formula."""
    one = 1 << bits + 32

    def arctan_of_inverse(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1)) // (2 * n + 1) for n in range(bits // 4))

    return (one << bits + 1) // (16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))


@lowers("llvm.amdgcn.trig.preop")
def _segment_of_two_over_pi(step: Step) -> Value:
    """V_TRIG_PREOP_F64: the 53 bits of 2/π needed to reduce an angle with a given exponent."""
    code, precision, table = step.code, 1201, []
    for exponent in range(1077, 2048):
        skipped = 53 * step.known(1) + exponent - 1077
        segment = (_two_over_pi(precision) << skipped) % (1 << precision) >> precision - 53
        value = math.ldexp(segment, -53 - skipped + (128 if exponent >= 1968 else 0))
        table.append(struct.unpack("<q", struct.pack("<d", value))[0])
    field = code.op("extract", step.words(0)[1], imms=(20, 11))
    index = code.op("smax32", code.op("sub32", field, code.literal(1077)), ZERO)
    return step.result(code.op("look_up64", index, imms=table, wide=True))
