"""Intrinsics, division and float conversions for integers wider than 64 bits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from pytest_kernels.emulator.llvm import library
from pytest_kernels.emulator.llvm.ir.syntax import Instruction
from pytest_kernels.emulator.llvm.rules.aggregates import choose
from pytest_kernels.emulator.llvm.step import Rule, Step
from pytest_kernels.emulator.lower import floats, integers, values, wide_integers
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import DOUBLE, I1, I32, I64, Scalar
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_RULES: dict[str, Rule] = {}
_I128 = Scalar("int", 128)


def rule_for(step: Step) -> Rule | None:
    if step.name not in _RULES:
        return None
    types = (step.type, step.operands[0].type)
    return _RULES[step.name] if any(isinstance(t, Scalar) and t.bits > 64 for t in types) else None


def _lowers(names: str, prefix: str = "llvm.") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update({prefix + name: rule for name in names.split()})
        return rule

    return register


def _binary(code: Code, name: str, a: Value, b: Value | int) -> Value:
    b = values.literal(code, a.scalar, b) if isinstance(b, int) else b
    words = values.words(code, a), values.words(code, b)
    return Value(a.type, words=wide_integers.binary(code, name, a.scalar.bits, *words))


def _compare(code: Code, predicate: str, a: Value, b: Value) -> Reg:
    words = values.words(code, a), values.words(code, b)
    return wide_integers.compare(code, predicate, a.scalar.bits, *words)


def _resize(code: Code, a: Value, to: Scalar, is_signed: bool = False) -> Value:
    words = wide_integers.resize(code, values.words(code, a), a.scalar.bits, to.bits, is_signed)
    return Value(to, words=words)


def _is_negative(code: Code, a: Value) -> Reg:
    return values.bit_field(code, values.words(code, a), a.scalar.bits - 1, 1)


def _negated_if(code: Code, condition: Reg, a: Value) -> Value:
    return choose(code, condition, _binary(code, "sub", values.zero(code, a.type), a), a)


@_lowers("smin smax umin umax")
def _extreme(step: Step) -> Value:
    predicate = step.name[-4] + ("lt" if step.name.endswith("min") else "gt")
    return choose(step.code, _compare(step.code, predicate, *step.operands), *step.operands)


@_lowers("abs")
def _absolute(step: Step) -> Value:
    return _negated_if(step.code, _is_negative(step.code, step.operands[0]), step.operands[0])


@_lowers("scmp ucmp")
def _three_way(step: Step) -> Value:
    code, sign = step.code, step.name[-4]
    order = code.op("sub32", *(_compare(code, sign + how, *step.operands) for how in ("gt", "lt")))
    return _resize(code, Value(I32, [order]), step.plain.element, is_signed=True)


def _count(code: Code, name: str, a: Value) -> Reg:
    bits, words = a.scalar.bits, values.words(code, a)
    counts = [
        integers.count_bits(code, name, min(32, bits - 32 * index), word)
        for index, word in enumerate(words)
    ]
    if name == "ctpop":
        return functools.reduce(functools.partial(code.op, "add32"), counts)
    total = ZERO
    for word, count in list(zip(words, counts, strict=True))[:: 1 if name == "ctlz" else -1]:
        total = code.op("add32", count, code.select(code.op("eq32", word, ZERO), total, ZERO))
    return total


@_lowers("ctpop ctlz cttz")
def _count_bits(step: Step) -> Value:
    count = _count(step.code, step.name.removeprefix("llvm."), step.operands[0])
    return _resize(step.code, Value(I32, [count]), step.plain.element)


@_lowers("bitreverse")
def _reverse(step: Step) -> Value:
    code, bits = step.code, step.plain.bits
    words = [code.op("bitreverse32", word) for word in reversed(step.words(0))]
    return Value(step.type, words=values.bit_fields(code, words, -bits % 32, bits))


@_lowers("fshl fshr")
def _funnel_shift(step: Step) -> Value:
    code, bits, left = step.code, step.plain.bits, step.name.endswith("l")
    if bits & bits - 1:
        raise Unsupported(f"a rotation of {bits} bits")
    high, low = (_resize(code, half, Scalar("int", 2 * bits)) for half in step.operands[:2])
    both = _binary(code, "or", _binary(code, "shl", high, bits), low)
    amount = Value(I32, [values.bit_field(code, step.words(2), 0, bits.bit_length() - 1)])
    moved = values.words(code, _binary(code, "shl" if left else "lshr", both, amount))
    return Value(step.type, words=values.bit_fields(code, moved, bits * left, bits))


def _with_overflow(step: Step) -> tuple[Value, Reg, Reg]:
    """Returns the result, whether it overflowed, and whether the exact result is negative."""
    code, name, type_ = step.code, step.name.split(".")[1], step.operands[0].scalar
    is_signed, doubled = name[0] == "s", Scalar("int", 2 * type_.bits)
    a, b = (_resize(code, operand, doubled, is_signed) for operand in step.operands)
    exact = _binary(code, name[1:], a, b)
    result = _resize(code, exact, type_)
    overflowed = _compare(code, "ne", _resize(code, result, doubled, is_signed), exact)
    return result, overflowed, _is_negative(code, exact)


@_lowers(" ".join(f"{s}{op}.with.overflow" for s in "su" for op in ("add", "sub", "mul")))
def _checked(step: Step) -> Value:
    result, overflowed, _ = _with_overflow(step)
    return Value(step.type, members=[result, Value(I1, [overflowed])])


@_lowers("uadd.sat usub.sat sadd.sat ssub.sat")
def _saturating(step: Step) -> Value:
    code, type_ = step.code, step.plain.element
    result, overflowed, is_low = _with_overflow(step)
    lowest = 1 << type_.bits - 1 if step.name.startswith("llvm.s") else 0
    limits = (values.literal(code, type_, n % (1 << type_.bits)) for n in (lowest, lowest - 1))
    return choose(code, overflowed, choose(code, is_low, *limits), result)


@_lowers("udiv sdiv urem srem", "")
def _divide(step: Step) -> Value:
    code, is_signed = step.code, step.name[0] == "s"
    if step.plain.bits > _I128.bits:
        raise Unsupported(f"`{step.name}` on {step.plain.bits}-bit integers")
    signs, words = [], []
    for operand in (_resize(code, value, _I128, is_signed) for value in step.operands):
        signs.append(_is_negative(code, operand) if is_signed else ZERO)
        words += values.words(code, _negated_if(code, signs[-1], operand))
    is_remainder = step.name.endswith("rem")
    call = replace(step, instruction=Instruction("call", type=_I128))
    size = call.call(library.DIVIDE_128, [*words, code.literal(is_remainder)])
    sign = signs[0] if is_remainder else code.op("xor32", *signs)
    return _resize(code, _negated_if(code, sign, size), step.plain.element)


@_lowers("sitofp uitofp", "")
def _to_float(step: Step) -> Value:
    """Convert the top 64 bits, with a sticky bit for the rest so that rounding is correct."""
    code, (a,), type_ = step.code, step.operands, step.plain.element
    sign = _is_negative(code, a) if step.name == "sitofp" else ZERO
    size = _negated_if(code, sign, a)
    excess = code.op("sub32", code.literal(a.scalar.bits - 64), _count(code, "ctlz", size))
    dropped = Value(I32, [code.op("smax32", excess, ZERO)])
    top = _binary(code, "lshr", size, dropped)
    is_inexact = _compare(code, "ne", _binary(code, "shl", top, dropped), size)
    low, high, *_ = values.words(code, top)
    kept = values.join(code, [code.op("or32", low, is_inexact), high])
    number = code.op("from_u64_to64" if type_ == DOUBLE else "from_u64_odd", kept, wide=True)
    number = code.op("ldexp64", number, values.element(code, dropped), wide=True)
    number = code.select(sign, floats.negate(code, DOUBLE, number), number)
    return step.result(floats.round_to(code, type_, number))


@_lowers("fptosi fptoui", "")
def _to_integer(step: Step) -> Value:
    code = step.code
    number = floats.convert(code, step.reg(0), step.operands[0].scalar, DOUBLE)
    excess = code.op("sub32", code.op("frexp_exp64", number), code.literal(64))
    dropped = code.op("smax32", excess, ZERO)
    size = floats.absolute(code, DOUBLE, number)
    size = code.op("ldexp64", size, code.op("sub32", ZERO, dropped), wide=True)
    top = Value(I64, [floats.to_integer(code, size, DOUBLE, 64, is_signed=False)])
    whole = _binary(code, "shl", _resize(code, top, step.plain.element), Value(I32, [dropped]))
    return _negated_if(code, integers.is_negative(code, 64, number), whole)
