"""Floating-point arithmetic that is correctly rounded. 16-bit floats are computed in fp32."""

from __future__ import annotations

from pytest_kernels.emulator.lower import floats, integers, rounding
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, FLOAT, HALF, Scalar
from pytest_kernels.emulator.ptx.rules.overloads import each, lowers_for, sources
from pytest_kernels.emulator.ptx.step import Step

FLOATS = dict(f32=FLOAT, f64=DOUBLE, f16=HALF, f16x2=HALF, bf16=BFLOAT, bf16x2=BFLOAT)
ROUNDINGS = dict(rn=Rounding.NEAREST, rz=Rounding.TO_ZERO, rm=Rounding.DOWN, rp=Rounding.UP)
# Anything smaller is still subnormal after it is rounded to the 11 bits of a normal fp16.
_TINY_HALF = 2.0**-14 * (1 - 2.0**-12)


def wide_type(code: Code, reg: Reg) -> Scalar:
    return DOUBLE if code.wide[reg] else FLOAT


def operand(code: Code, type_: Scalar, reg: Reg, flushes: bool = False) -> Reg:
    """An operand as fp32 or fp64, for arithmetic that does not care which NaN it is given."""
    if step := code.made_by(reg, "canonical_nan"):
        reg = step.ins[0]
    return floats.widen(code, type_, floats.flush(code, type_, reg) if flushes else reg)


def canonical(code: Code, reg: Reg) -> Reg:
    """Gives an fp32 NaN the one encoding that NVIDIA's arithmetic makes. fp64 keeps payloads."""
    return reg if code.wide[reg] else code.op("canonical_nan", reg)


def saturate(code: Code, reg: Reg) -> Reg:
    """Clamps an fp32 or fp64 value to [0, 1]. NaN gives 0."""
    zero, one = (floats.constant(code, wide_type(code, reg), limit) for limit in (0, 1))
    return code.sized("minnum", code.sized("maxnum", reg, zero), one)


def relu(code: Code, reg: Reg) -> Reg:
    """Takes an fp32 whose NaN is canonical, and so has no sign."""
    return code.op("smax32", reg, ZERO)


def _negate(code: Code, type_: str, reg: Reg) -> Reg:
    if type_.endswith("x2"):
        return code.op("xor32", reg, code.literal(0x80008000))
    return floats.negate(code, FLOATS[type_], reg)


def _compute(
    step: Step, type_: str, name: str, operands: list[Reg], way: str | None, flushes: bool
) -> Reg:
    """Takes `.sat` and `.relu`. `way` is the rounding modifier."""
    code, scalar, limit = step.code, FLOATS[type_], step.take("sat", "relu")
    is_narrow, direction = scalar.bits == 16, ROUNDINGS[way or "rn"]

    def compute(*regs: Reg) -> Reg:
        wide = [operand(code, scalar, reg, flushes and is_narrow) for reg in regs]
        if is_narrow and name == "fma":
            result = rounding.fma_to_odd(code, *wide)
        else:
            result = rounding.apply(code, name, *wide, rounding=direction, flushes=flushes)
        if limit:
            result = saturate(code, result) if limit == "sat" else relu(code, result)
        if flushes and is_narrow:
            result = code.op("flush_below", result, floats.constant(code, FLOAT, _TINY_HALF))
        return floats.round_to(code, scalar, result)

    return each(code, type_, compute, operands)


@lowers_for(FLOATS, "add sub")
def _add(step: Step, type_: str) -> None:
    code, way, flushes = step.code, step.take(*ROUNDINGS), bool(step.take("ftz"))
    name, operands = f"f{step.instruction.opcode}", sources(step, type_, 2)
    if index := step.instruction.fused_operand:
        (x, y), other = code.products[operands[index - 1]], operands[2 - index]
        if name == "fsub":
            x, other = (
                (x, _negate(code, type_, other)) if index == 1 else (_negate(code, type_, x), other)
            )
        name, operands = "fma", [x, y, other]
    step.set(0, _compute(step, type_, name, operands, way, flushes), type_)


@lowers_for(FLOATS, "mul")
def _multiply(step: Step, type_: str) -> None:
    way, flushes, (a, b) = step.take(*ROUNDINGS), bool(step.take("ftz")), sources(step, type_, 2)
    result = _compute(step, type_, "fmul", [a, b], way, flushes)
    step.code.products[result] = a, b
    step.set(0, result, type_)


@lowers_for(FLOATS, "fma mad")
def _multiply_and_add(step: Step, type_: str) -> None:
    way, flushes = step.need(*ROUNDINGS), bool(step.take("ftz"))
    step.set(0, _compute(step, type_, "fma", sources(step, type_, 3), way, flushes), type_)


def divide_or_root(step: Step, type_: str) -> None:
    """The forms of `div`, `rcp` and `sqrt` that have a rounding modifier."""
    opcode, way, flushes = step.instruction.opcode, step.need(*ROUNDINGS), bool(step.take("ftz"))
    operands = sources(step, type_, 2 if opcode == "div" else 1)
    if opcode == "rcp":
        operands.insert(0, floats.constant(step.code, FLOATS[type_], 1))
    name = "sqrt" if opcode == "sqrt" else "fdiv"
    step.set(0, _compute(step, type_, name, operands, way, flushes), type_)


@lowers_for(FLOATS, "abs neg")
def _change_sign(step: Step, type_: str) -> None:
    """PTX leaves open which NaN these give, so a NaN only has its sign changed."""
    code, scalar, flushes = step.code, FLOATS[type_], step.take("ftz")
    is_negation, source = step.instruction.opcode == "neg", step.get(1, type_)

    def change(reg: Reg) -> Reg:
        reg = floats.flush(code, scalar, reg) if flushes else reg
        return (floats.negate if is_negation else floats.absolute)(code, scalar, reg)

    result = each(code, type_, change, [source])
    if is_negation and (factors := code.products.get(source)):
        code.products[result] = _negate(code, type_, factors[0]), factors[1]
    step.set(0, result, type_)


@lowers_for(("f32", "f64"), "copysign")
def _copy_sign(step: Step, type_: str) -> None:
    sign, magnitude = sources(step, type_, 2)
    step.set(0, floats.copy_sign(step.code, FLOATS[type_], magnitude, sign), type_)


@lowers_for(FLOATS, "min max")
def _extreme(step: Step, type_: str) -> None:
    code, scalar, flushes = step.code, FLOATS[type_], bool(step.take("ftz"))
    keeps_nan, by_size = step.take("NaN"), step.take("xorsign") and step.need("abs")

    def extreme(*regs: Reg) -> Reg:
        a, b = (operand(code, scalar, reg, flushes) for reg in regs)
        sizes = [floats.absolute(code, FLOAT, x) for x in (a, b)] if by_size else (a, b)
        result = code.sized(f"{step.instruction.opcode}num", *sizes)
        if by_size:
            signs = integers.shift(code, "shl", code.op("xor32", *regs), 32 - scalar.bits)
            result = floats.copy_sign(code, FLOAT, result, signs)
        if keeps_nan:
            has_nan = floats.compare(code, "uno", FLOAT, a, b)
            result = code.select(has_nan, floats.constant(code, FLOAT, float("nan")), result)
        return floats.round_to(code, scalar, canonical(code, result))

    step.set(0, each(code, type_, extreme, sources(step, type_, 2)), type_)
