"""The VOP3P instructions: packed arithmetic, mixed precision and dot products."""

from __future__ import annotations

from pytest_kernels.emulator.isa import alu, vector_operands
from pytest_kernels.emulator.isa.alu import TYPES, Alu, computes
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.isa.vector_operands import half, selectors
from pytest_kernels.emulator.lower import bitwise, dots, floats, integers, packing
from pytest_kernels.emulator.lower.code import ZERO, Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, HALF, I32, Scalar


def _halves(step: Step, index: int, type_: Scalar) -> list[Reg]:
    """A constant is not repeated: it fills the operand as it would a wider one."""
    code, operand = step.code, step.operands[index]
    if type_.bits == 16:
        return [half(code, step.get(index, type_), n) for n in (0, 1)]
    if operand.registers:
        return step.words(index)
    low = step.get(index, type_)
    return [
        low,
        ZERO if isinstance(operand.value, float) else integers.shift(code, "ashr", low, 31),
    ]


def _packed_sources(step: Step, type_: Scalar, count: int) -> list[list[Reg]]:
    """The sources of the low result, and those of the high one."""
    halves = [_halves(step, (n + 1) % len(step.operands), type_) for n in range(count)]
    rows = []
    for default, (choice, sign) in enumerate((("op_sel", "neg_lo"), ("op_sel_hi", "neg_hi"))):
        chosen = zip(halves, selectors(step, choice, default), strict=False)
        row = [pair[is_high] for pair, is_high in chosen]
        if type_.kind != "int":
            negated = zip(row, selectors(step, sign), strict=False)
            row = [floats.negate(step.code, type_, x) if flips else x for x, flips in negated]
        rows.append(row)
    return rows


@lowers("v_pk_mov_b32")
def _move(step: Step) -> None:
    step.set_words(0, _packed_sources(step, I32, 2)[0])


@lowers(r"v_pk_(\w+)")
def _packed(step: Step, name: str) -> None:
    if (operation := alu.operation_for(f"v_{name}")) is None:
        raise step.unsupported()
    type_ = operation.results[0]
    rows = _packed_sources(step, type_, len(operation.sources))
    results = [alu.run(step, operation, sources)[0] for sources in rows]
    step.set_words(0, [bitwise.pack(step.code, results, 16)] if type_.bits == 16 else results)


@lowers("v_fma_mix(lo|hi|)_f(?:16|32)")
def _mixed(step: Step, part: str) -> None:
    """`op_sel_hi` says which sources are fp16. The sum is rounded to fp32 first."""
    code, unit, sources = step.code, Alu(step, "f32"), []
    unit.require_mode()
    is_high, is_half = selectors(step, "op_sel"), selectors(step, "op_sel_hi")
    for n in range(3):
        value = step.get(n + 1, HALF if is_half[n] else FLOAT)
        if is_half[n]:
            value = floats.widen(
                code, HALF, floats.as_operand(code, HALF, half(code, value, is_high[n]))
            )
        sources.append(vector_operands.with_signs(step, n + 1, FLOAT, value))
    result = unit.apply("fma", FLOAT, *sources)
    if not part:
        return step.set(0, unit.finish(FLOAT, result))
    result, word = unit.finish(HALF, unit.narrow(HALF, result)), f"WORD_{part == 'hi':d}"
    return step.set(0, vector_operands.placed(step, result, word, "UNUSED_PRESERVE"))


@computes(r"v_dot([48])_[iu]32_[iu]\d", "R = R R R")
@computes(r"v_dot([248])c_i32_i\d+", "R = R R R")
def _integer_dot(unit: Alu, count: str, a: Reg, b: Reg, total: Reg) -> Reg:
    factors = [packing.fields(unit.code, word, 32 // int(count)) for word in (a, b)]
    return dots.of_integers(unit.code, factors, total, [unit.is_signed] * 3, unit.clamps())


def _float_dot(unit: Alu, factors: dots.Factors, total: Reg) -> Reg:
    code, chip = unit.code, unit.step.context.architecture
    total = dots.of_halves(code, chip, unit.type, factors, floats.round_to(code, DOUBLE, total))
    if unit.clamps():
        dots.require_unit_range(code, total, unit.refuse)
    return floats.round_to(code, FLOAT, total)


@computes("v_dot2c_f32_b?f16", "R = b32 b32 R")
def _accumulating_float_dot(unit: Alu, a: Reg, b: Reg, total: Reg) -> Reg:
    if any(each.neg or each.abs for each in unit.step.operands):
        raise unit.step.unsupported()
    if isinstance(unit.step.operands[1].value, float):
        a = unit.step.get(1, unit.type)
    return _float_dot(unit, [[half(unit.code, word, n) for n in (0, 1)] for word in (a, b)], total)


@lowers("v_dot2_[fiu]32_(b?f16|[iu]16)")
def _dot_of_halves(step: Step, suffix: str) -> None:
    code, unit, type_ = step.code, Alu(step, suffix), TYPES[suffix]
    factors = list(zip(*_packed_sources(step, type_, 2), strict=True))
    if type_.kind == "int":
        signs = [unit.is_signed] * 3
        return step.set(0, dots.of_integers(code, factors, step.get(3), signs, unit.clamps()))
    total = step.get(3, FLOAT)
    if step.instruction.modifiers.get("neg_lo", "").endswith("1]"):
        total = floats.negate(code, FLOAT, total)
    return step.set(0, _float_dot(unit, factors, total))
