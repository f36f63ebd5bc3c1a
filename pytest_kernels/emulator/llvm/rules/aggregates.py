"""Instructions that choose among values, or take vectors and aggregates apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.types import Vector
from pytest_kernels.emulator.lower.values import Value


def choose(code: Code, condition: Reg, yes: Value, no: Value) -> Value:
    pairs = zip(values.parts(code, yes), values.parts(code, no), strict=True)
    return values.from_parts(yes.type, (code.select(condition, *pair) for pair in pairs))


@lowers("select")
def _select(step: Step) -> Value:
    condition, yes, no = step.operands
    if isinstance(condition.type, Vector):
        return replace(step.each(step.code.select), type=yes.type)
    return choose(step.code, step.reg(0), yes, no)


@lowers("freeze")
def _freeze(step: Step) -> Value:
    code = step.code
    regs = values.parts(code, step.operands[0])
    return values.from_parts(step.type, (code.op("freeze", r, wide=code.wide[r]) for r in regs))


def _is_index(code: Code, index: Reg, candidate: int) -> Reg:
    return code.sized("eq", index, code.like(index, candidate), wide=False)


@lowers("extractelement")
def _extract_element(step: Step) -> Value:
    code, vector, index = step.code, step.operands[0], step.reg(1)
    if code.literals.get(index, vector.plain.count) < vector.plain.count:
        return Value(vector.scalar, [values.element(code, vector, code.literals[index])])
    # The optimiser turns small arrays into vectors, so an index may be out of bounds. The result is
    # then undefined.
    chosen = code.undefined(vector.scalar.bits)
    for candidate, reg in enumerate(step.elements(0)):
        chosen = code.select(_is_index(code, index, candidate), reg, chosen)
    return Value(vector.scalar, [chosen])


@lowers("insertelement")
def _insert_element(step: Step) -> Value:
    code, new, index = step.code, step.reg(1), step.reg(2)
    old = enumerate(step.elements(0))
    if index in code.literals:
        return Value(step.type, [new if at == code.literals[index] else reg for at, reg in old])
    # The vector may have been a local array. An out-of-bounds write makes all of it undefined.
    is_inside = code.sized("ult", index, code.like(index, step.plain.count), wide=False)
    undefined = code.undefined(step.plain.element.bits)
    chosen = (code.select(_is_index(code, index, at), new, reg) for at, reg in old)
    return Value(step.type, [code.select(is_inside, reg, undefined) for reg in chosen])


@lowers("shufflevector")
def _shuffle(step: Step) -> Value:
    code, type_ = step.code, step.plain
    chosen = []
    for index in step.elements(2):
        if index in code.literals:
            which, at = divmod(code.literals[index], type_.count)
            chosen.append(values.element(code, step.operands[which], at))
        else:
            chosen.append(code.undefined(type_.element.bits))
    return Value(Vector(type_.element, len(chosen)), chosen)


@lowers("extractvalue")
def _extract_value(step: Step) -> Value:
    value = step.operands[0]
    for index in step.instruction.indices:
        value = value.members[index]
    return value


def _with_member(aggregate: Value, path: Sequence[int], member: Value) -> Value:
    if not path:
        return member
    members = list(aggregate.members)
    members[path[0]] = _with_member(members[path[0]], path[1:], member)
    return replace(aggregate, members=members)


@lowers("insertvalue")
def _insert_value(step: Step) -> Value:
    return _with_member(step.operands[0], step.instruction.indices, step.operands[1])
