"""Floating-point intrinsics. Those that the hardware approximates are computed to within an ulp."""

from __future__ import annotations

import functools

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import float_functions, floats, integers, rounding
from pytest_kernels.emulator.lower.code import Reg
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
    name = "min" if step.name.endswith("minimum") else "max"
    extreme = functools.partial(float_functions.extreme_or_nan, step.code, name, _type(step))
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
        return float_functions.scale(code, type_, a, integers.resize(code, by, bits, 32, True))

    return step.each(scale)


@lowers("llvm.amdgcn.frexp.mant")
def _mantissa(step: Step) -> Value:
    return step.each(lambda a: floats.apply(step.code, "frexp_mant", _type(step), a))


@lowers("llvm.amdgcn.frexp.exp")
def _exponent_of(step: Step) -> Value:
    return step.each(
        functools.partial(float_functions.exponent, step.code, _type(step), step.plain.bits)
    )


@lowers("llvm.frexp")
def _fraction_and_exponent(step: Step) -> Value:
    code, type_ = step.code, _type(step)
    second = Value(step.type.fields[1] if isinstance(step.type, Struct) else I32)
    regs = step.elements(0)
    mantissas = [floats.apply(code, "frexp_mant", type_, a) for a in regs]
    exponents = [float_functions.exponent(code, type_, second.scalar.bits, a) for a in regs]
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
    name, type_ = _operation(step), _type(step)
    return step.result(float_functions.transcendental(step.code, name, type_, step.reg(0)))


@lowers("llvm.amdgcn.fdiv.fast")
def _divide(step: Step) -> Value:
    return step.each(lambda a, b: floats.apply(step.code, "fdiv", FLOAT, a, b))


@lowers("llvm.amdgcn.fract")
def _fraction(step: Step) -> Value:
    return step.result(float_functions.fraction(step.code, _type(step), step.reg(0)))


@lowers("llvm.amdgcn.fmed3")
def _median(step: Step) -> Value:
    code, type_ = step.code, _type(step)

    def extreme(name: str, a: Reg, b: Reg) -> Reg:
        return floats.apply(code, f"{name}num", type_, a, b)

    return step.result(float_functions.median(code, type_, extreme, *map(step.reg, range(3))))


@lowers("llvm.amdgcn.cvt.pkrtz")
def _pack_towards_zero(step: Step) -> Value:
    halves = (rounding.narrow(step.code, HALF, step.reg(n), Rounding.TO_ZERO) for n in (0, 1))
    return Value(step.type, list(halves))


@lowers("llvm.amdgcn.trig.preop")
def _segment_of_two_over_pi(step: Step) -> Value:
    return step.result(float_functions.segment_of_two_over_pi(step.code, step.reg(0), step.reg(1)))
