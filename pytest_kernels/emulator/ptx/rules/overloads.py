"""Opcodes such as `add`, which have one rule for integers and another for floats."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from pytest_kernels.emulator.lower import bitwise
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.step import Step, lowers

TypedRule = Callable[[Step, str], None]

_RULES: dict[str, dict[str, TypedRule]] = defaultdict(dict)


def lowers_for(types: Collection[str], opcodes: str) -> Callable[[TypedRule], TypedRule]:
    """Registers a pure rule for instructions of one type. It is given that type, already taken."""

    def register(rule: TypedRule) -> TypedRule:
        for opcode in opcodes.split():
            _RULES[opcode].update(dict.fromkeys(types, rule))
        lowers(opcodes, pure=True)(_choose)
        return rule

    return register


def _choose(step: Step) -> None:
    rules = _RULES[step.instruction.opcode]
    type_ = step.need(*rules)
    rules[type_](step, type_)


def elements(code: Code, value: Reg, type_: str) -> list[Reg]:
    """The halves of a type such as `f16x2`, with the low one first, or else the value alone."""
    if not type_.endswith("x2"):
        return [value]
    half = TYPE_BITS[type_] // 2
    return [bitwise.field(code, value, start, half, False) for start in (0, half)]


def each(code: Code, type_: str, function: Callable[..., Reg], operands: Sequence[Reg]) -> Reg:
    """Applies `function` to scalars, or to each half of packed operands."""
    if not type_.endswith("x2"):
        return function(*operands)
    halves = map(function, *(elements(code, value, type_) for value in operands))
    return bitwise.pack(code, list(halves), 16)


def sources(step: Step, type_: str, count: int) -> list[Reg]:
    """The operands after the result, which must be `count` of `type_`."""
    if len(step.operands) != count + 1:
        raise step.unsupported()
    return [step.get(index + 1, type_) for index in range(count)]
