"""The vector ALU's conversions to and from the floats of 8 bits or fewer."""

from __future__ import annotations

from pytest_kernels.emulator.isa import vector_operands
from pytest_kernels.emulator.isa.alu import TYPES, Alu, computes
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import floats, minifloats, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, Scalar, Vector
from pytest_kernels.emulator.lower.values import Value

_SMALL, _LARGE = "([bf][fp][468])", "(f32|b?f16)"


@computes("v_cvt_()f32_([bf][fp]8)", "f32 = b32")
@computes("v_cvt_(pk_)f32_([bf][fp]8)", "b64 = b32")
def _widen(alu: Alu, is_pair: str, name: str, word: Reg) -> Reg:
    format_ = minifloats.minifloat(name, alu.step.context.target)
    return values.join(alu.code, format_.unpack(alu.code, [word], 0, 2 if is_pair else 1))


def _words(step: Step, index: int, type_: Scalar = FLOAT) -> list[Reg]:
    operand = step.operands[index]
    if (operand.neg or operand.abs) and (type_ != FLOAT or len(operand.registers) > 1):
        raise step.unsupported()
    if len(operand.registers) > 1:
        return step.words(index)
    return [vector_operands.with_signs(step, index, type_, step.get(index, type_))]


@lowers(f"v_cvt_scalef32_(pk_|pk32_|){_LARGE}_{_SMALL}")
def _widen_scaled(step: Step, shape: str, to: str, name: str) -> None:
    code, type_, count = step.code, TYPES[to], {"": 1, "pk_": 2, "pk32_": 32}[shape]
    format_, (scale,) = minifloats.minifloat(name, step.context.target), _words(step, 2)
    chosen = vector_operands.selectors(step, "op_sel")
    slot = chosen[0] + 2 * chosen[1] * (count * format_.bits == 8)
    fields = format_.unpack(code, _words(step, 1, TYPES["b32"]), slot, count)
    results = [minifloats.scaled_up(code, reg, scale, type_) for reg in fields]
    if count * type_.bits == 16:
        step.set(
            0, vector_operands.placed(step, results[0], f"WORD_{chosen[-1]}", "UNUSED_PRESERVE")
        )
    else:
        step.set_words(0, values.words(code, Value(Vector(type_, count), results)))


@lowers("v_cvt_()(pk)_([bf][fp]8)_(f32)")
@lowers(f"v_cvt_(scalef32_)(pk|pk32|2xpk16)_{_SMALL}_{_LARGE}")
def _narrow(step: Step, is_scaled: str, shape: str, name: str, source: str) -> None:
    code, type_, alu = step.code, TYPES[source], Alu(step, source)
    alu.require_mode()
    format_, columns = minifloats.minifloat(name, step.context.target), []
    for index in range(1, len(step.operands) - bool(is_scaled)):
        words = _words(step, index, type_)
        vector = Value(Vector(type_, 32 * len(words) // type_.bits), words=words)
        columns.append(
            [floats.convert(code, x, type_, DOUBLE) for x in values.elements(code, vector)]
        )
    doubles = [reg for row in zip(*columns, strict=True) for reg in row]
    if is_scaled:
        doubles = [minifloats.scaled_down(code, reg, *_words(step, -1)) for reg in doubles]
    if alu.mode.saturates_small_floats:
        doubles = [alu.limited(reg, format_.largest) for reg in doubles]
    chosen = vector_operands.selectors(step, "op_sel")
    slot = chosen[-1] if format_.bits == 8 else chosen[2] + 2 * chosen[-1]
    old = step.words(0) if shape == "pk" else []
    step.set_words(0, format_.pack(code, doubles, old, slot, alu.refuse))
