"""Comparisons and selections."""

from __future__ import annotations

from pytest_kernels.emulator.lower import bitwise, floats, integers, types
from pytest_kernels.emulator.lower.code import ZERO, Reg
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.rules.floats import FLOATS, operand
from pytest_kernels.emulator.ptx.rules.overloads import elements, lowers_for
from pytest_kernels.emulator.ptx.step import Step, lowers

_ORDERS = ("lt", "le", "gt", "ge")
_EQUALITY = {"eq": "eq", "ne": "ne"}
_UNSIGNED = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
# By the first letter of a type, the name in `lower` of each comparison.
_OF_INTEGERS = {
    "b": _EQUALITY,
    "s": _EQUALITY | {name: f"s{name}" for name in _ORDERS},
    "u": _EQUALITY | {name: f"u{name}" for name in _ORDERS} | _UNSIGNED,
}
_OF_FLOATS = {
    **{name: f"o{name}" for name in (*_EQUALITY, *_ORDERS)},
    **{f"{name}u": f"u{name}" for name in (*_EQUALITY, *_ORDERS)},
    **{"num": "ord", "nan": "uno"},
}
# These are sets of the classes that `floats.is_class` tests. PTX counts zeros as normal.
_CLASSES = dict(
    finite=0x1F8, infinite=0x204, number=0x3FC, notanumber=0x003, normal=0x168, subnormal=0x090
)


def _compare(step: Step, type_: str) -> list[Reg]:
    """The result for each element."""
    code, a, b, flushes = step.code, step.get(1, type_), step.get(2, type_), bool(step.take("ftz"))
    if type_ not in FLOATS:
        names = _OF_INTEGERS[type_[0]]
        return [integers.compare(code, names[step.need(*names)], TYPE_BITS[type_], a, b)]
    name, scalar = _OF_FLOATS[step.need(*_OF_FLOATS)], FLOATS[type_]
    pairs = zip(elements(code, a, type_), elements(code, b, type_), strict=True)
    wide = types.DOUBLE if scalar == types.DOUBLE else types.FLOAT
    return [
        floats.compare(code, name, wide, *(operand(code, scalar, x, flushes) for x in pair))
        for pair in pairs
    ]


def _combine(step: Step, results: list[Reg]) -> list[Reg]:
    if name := step.take("and", "or", "xor"):
        return [step.code.sized(name, result, step.get(3, "pred")) for result in results]
    return results


@lowers("setp", pure=True)
def _set_predicates(step: Step) -> None:
    """The second result is the opposite comparison, or that of the high halves."""
    results, targets = _compare(step, step.type()), step.items(0)
    if len(results) < len(targets):
        results.append(integers.negate(step.code, results[0]))
    for target, result in zip(targets, _combine(step, results), strict=False):
        step.set(target, result, "pred")


@lowers("set", pure=True)
def _set(step: Step) -> None:
    code, type_ = step.code, step.type()
    results = _combine(step, _compare(step, step.type()))
    bits = TYPE_BITS[type_] // len(results)
    ones = code.literal((1 << bits) - 1)
    true = floats.constant(code, FLOATS[type_], 1) if type_ in FLOATS else ones
    step.set(0, bitwise.pack(code, [code.select(r, true, ZERO) for r in results], bits), type_)


@lowers("selp", pure=True)
def _select(step: Step) -> None:
    type_, condition = step.type(), step.get(3, "pred")
    step.set(0, step.code.select(condition, step.get(1, type_), step.get(2, type_)), type_)


@lowers("slct", pure=True)
def _select_by_sign(step: Step) -> None:
    code, type_ = step.code, step.type()
    if step.need("s32", "f32") == "s32":
        holds = code.op("sge32", step.get(3, "s32"), ZERO)
    else:
        value = operand(code, types.FLOAT, step.get(3, "f32"), bool(step.take("ftz")))
        holds = floats.compare(code, "oge", types.FLOAT, value, ZERO)
    step.set(0, code.select(holds, step.get(1, type_), step.get(2, type_)), type_)


@lowers_for(("f32", "f64"), "testp")
def _test_class(step: Step, type_: str) -> None:
    classes = step.code.literal(_CLASSES[step.need(*_CLASSES)])
    step.set(0, floats.is_class(step.code, FLOATS[type_], step.get(1, type_), classes), "pred")
