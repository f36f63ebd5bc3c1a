"""The instructions that the hardware approximates. Here they are within an ulp of the truth."""

from __future__ import annotations

import math

from pytest_kernels.emulator.lower import floats, rounding, values
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT
from pytest_kernels.emulator.ptx.rules.floats import FLOATS, canonical, divide_or_root, operand
from pytest_kernels.emulator.ptx.rules.overloads import each, lowers_for, sources
from pytest_kernels.emulator.ptx.step import Step

_IN_FP32 = {"ex2": "exp232", "lg2": "log232", "tanh": "tanh32", "sqrt": "sqrt32"}


def _function(code: Code, opcode: str, x: Reg) -> Reg:
    """Takes and gives fp32."""
    if opcode in _IN_FP32:
        return code.op(_IN_FP32[opcode], x)
    if opcode == "rcp":
        return code.op("fdiv32", floats.constant(code, FLOAT, 1), x)
    if opcode in ("sin", "cos"):
        # The hardware turns radians into circles in fp32, which is why large angles lose accuracy.
        per_radian = floats.constant(code, FLOAT, 1 / math.tau)
        x = rounding.apply(code, "fmul", x, per_radian, rounding=Rounding.TO_ZERO, flushes=True)
    name = "rsq" if opcode == "rsqrt" else opcode
    wide = floats.hardware_function(code, name, floats.round_to(code, DOUBLE, x))
    return floats.round_to(code, FLOAT, wide)


@lowers_for(["f32"], "sin cos lg2 rsqrt")
@lowers_for(FLOATS.keys() - {"f64"}, "ex2 tanh")
def _approximate(step: Step, type_: str) -> None:
    step.need("approx")
    code, scalar, flushes = step.code, FLOATS[type_], bool(step.take("ftz"))

    def compute(reg: Reg) -> Reg:
        wide = _function(code, step.instruction.opcode, operand(code, scalar, reg, flushes))
        result = floats.round_to(code, scalar, canonical(code, wide))
        return floats.flush(code, scalar, result) if flushes else result

    step.set(0, each(code, type_, compute, sources(step, type_, 1)), type_)


@lowers_for(["f64"], "rsqrt")
def _approximate_double(step: Step, type_: str) -> None:
    step.need("approx")
    code, value = step.code, step.get(1, type_)
    name = "rcp" if step.instruction.opcode == "rcp" else "rsq"
    if not step.take("ftz"):
        return step.set(0, floats.hardware_function(code, name, value), type_)
    # This form reads and writes only the high word.
    high = values.join(code, [ZERO, values.split(code, value)[1]])
    result = code.sized("flush", floats.hardware_function(code, name, code.sized("flush", high)))
    is_nan = floats.is_nan(code, DOUBLE, result)
    word = code.select(is_nan, code.literal(0x7FFFFFFF), values.split(code, result)[1])
    return step.set(0, values.join(code, [ZERO, word]), type_)


@lowers_for(("f32", "f64"), "rcp sqrt")
def _exact_or_approximate(step: Step, type_: str) -> None:
    if "approx" not in step.modifiers:
        return divide_or_root(step, type_)
    return (_approximate if type_ == "f32" else _approximate_double)(step, type_)


@lowers_for(("f32", "f64"), "div")
def _divide(step: Step, type_: str) -> None:
    if not (how := step.take("approx", "full")):
        return divide_or_root(step, type_)
    code, flushes = step.code, bool(step.take("ftz"))
    a, b = (operand(code, FLOAT, reg) for reg in sources(step, type_, 2))

    def scaled(reg: Reg, by: Reg) -> Reg:
        return rounding.apply(code, "fmul", reg, by, rounding=Rounding.NEAREST, flushes=flushes)

    # It multiplies by a reciprocal that is flushed, so extreme divisors are first scaled.
    size = floats.absolute(code, FLOAT, b)
    limits = [] if flushes else [("olt", 2.0**-126, 2.0**24)]
    for test, limit, factor in limits + ([("ogt", 2.0**126, 0.25)] if how == "full" else []):
        is_beyond = floats.compare(code, test, FLOAT, size, floats.constant(code, FLOAT, limit))
        by = code.select(is_beyond, *(floats.constant(code, FLOAT, x) for x in (factor, 1)))
        a, b = scaled(a, by), scaled(b, by)
    one = floats.constant(code, FLOAT, 1)
    inverse = rounding.apply(code, "fdiv", one, b, rounding=Rounding.NEAREST, flushes=True)
    return step.set(0, scaled(a, inverse), type_)
