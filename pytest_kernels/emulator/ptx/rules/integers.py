"""Integer arithmetic, logic and comparisons."""

from __future__ import annotations

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.rules import floats
from pytest_kernels.emulator.ptx.step import Step, lowers

CARRY = "#carry"
_TYPES = [f"{kind}{bits}" for kind in "bsu" for bits in (16, 32, 64)]


@lowers("add sub and or xor", pure=True)
def _binary(step: Step) -> None:
    if floats.is_float(step):
        return floats.binary(step)
    type_, name = step.need(*_TYPES, "pred"), step.instruction.opcode
    operands = step.get(1, type_), step.get(2, type_)
    return step.set(0, integers.binary(step.code, name, TYPE_BITS[type_], *operands), type_)


@lowers("mul mad", pure=True)
def _multiply(step: Step) -> None:
    if floats.is_float(step) and step.instruction.opcode == "mul":
        return floats.binary(step)
    code, is_wide, type_ = step.code, step.need("lo", "wide") == "wide", step.need(*_TYPES)
    bits = TYPE_BITS[type_] << is_wide
    result = f"{type_[0]}{bits}"
    a, b = (
        integers.resize(code, step.get(n, type_), TYPE_BITS[type_], bits, type_[0] == "s")
        for n in (1, 2)
    )
    value = integers.binary(code, "mul", bits, a, b)
    if step.instruction.opcode == "mad":
        value = integers.binary(code, "add", bits, value, step.get(3, result))
    return step.set(0, value, result)


@lowers("shl shr", pure=True)
def _shift(step: Step) -> None:
    """An amount above the width counts as the width."""
    code, type_ = step.code, step.need(*_TYPES)
    bits, value, amount = TYPE_BITS[type_], step.get(1, type_), step.get(2, "u32")
    name = "shl" if step.instruction.opcode == "shl" else "ashr" if type_[0] == "s" else "lshr"
    if code.literals.get(amount, bits) < bits:
        by = code.like(value, code.literals[amount])
        return step.set(0, integers.binary(code, name, bits, value, by), type_)
    by = integers.resize(code, code.op("umin32", amount, code.literal(bits - 1)), 32, max(bits, 32))
    shifted = integers.binary(code, name, bits, value, by)
    if name != "ashr":
        fits = code.op("ult32", amount, code.literal(bits))
        shifted = code.select(fits, shifted, code.like(value, 0))
    return step.set(0, shifted, type_)


@lowers("setp", pure=True)
def _compare(step: Step) -> None:
    predicate, type_ = step.need("eq", "ne", "lt", "le", "gt", "ge"), step.need(*_TYPES)
    if predicate not in ("eq", "ne"):
        predicate = ("s" if type_[0] == "s" else "u") + predicate
    operands = step.get(1, type_), step.get(2, type_)
    step.set(0, integers.compare(step.code, predicate, TYPE_BITS[type_], *operands), "pred")


@lowers("selp", pure=True)
def _select(step: Step) -> None:
    type_ = step.type()
    step.set(
        0, step.code.select(step.get(3, "pred"), step.get(1, type_), step.get(2, type_)), type_
    )
