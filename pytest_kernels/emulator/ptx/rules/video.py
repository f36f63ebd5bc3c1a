"""The video instructions, which work on parts of words with enough bits that nothing overflows.

ptxas builds most from other instructions, and some scalar forms then depart from the ISA's text.
Those are not emulated.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from pytest_kernels.emulator.lower import bitwise, integers
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx.step import Step, lowers
from pytest_kernels.emulator.ptx.syntax import Operand, Register

_COMPARISONS = dict(eq="eq", ne="ne", lt="slt", le="sle", gt="sgt", ge="sge")
_DIRECT = dict(vadd="add", vsub="sub", vmin="smin", vmax="smax")


def _selected(step: Step, index: int) -> tuple[Operand, str]:
    """An operand without its selector, and that selector."""
    operand = step.operand(index)
    if isinstance(operand, Register):
        return replace(operand, selector=""), operand.selector
    return operand, ""


def _part(selector: str) -> tuple[int, int]:
    """The start and width of the bits that a selector such as `h1` names."""
    width = {"b": 8, "h": 16, "": 32}[selector[:1]]
    return width * int(selector[1:] or 0), width


def _signs(step: Step) -> list[bool]:
    """Whether the result and the two operands are signed. A comparison's result is not."""
    count = 2 if step.instruction.opcode.startswith("vset") else 3
    return [False] * (3 - count) + [step.need("s32", "u32") == "s32" for _ in range(count)]


def _operate(code: Code, name: str, a: Reg, b: Reg) -> Reg:
    """`name` is an opcode, or a comparison. The registers are signed, with 32 or 64 bits."""
    bits = 64 if code.wide[a] else 32
    if name in _COMPARISONS:
        return integers.resize(
            code, integers.compare(code, _COMPARISONS[name], bits, a, b), 1, bits
        )
    if name == "vabsdiff":
        return integers.absolute(code, bits, code.sized("sub", a, b))
    if name == "vavrg":  # a half is rounded away from zero
        total = code.op("add32", a, b)
        return integers.shift(
            code, "ashr", code.op("add32", total, code.op("sge32", total, ZERO)), 1
        )
    return code.sized(_DIRECT[name], a, b)


def _word_operand(step: Step, index: int, is_signed: bool) -> Reg:
    operand, selector = _selected(step, index)
    return bitwise.field(step.code, step.get(operand, "b32"), *_part(selector), is_signed)


@lowers("vadd vsub vabsdiff vmin vmax vset vshl vshr", pure=True)
def _scalar(step: Step) -> None:
    code, name, (is_signed, *signs) = step.code, step.instruction.opcode, _signs(step)
    a, b = (
        integers.resize(code, _word_operand(step, n + 1, sign), 32, 64, sign)
        for n, sign in enumerate(signs)
    )
    if name in ("vshl", "vshr"):
        wraps = step.need("wrap", "clamp") == "wrap"
        amount = integers.wrap(code, b, 5) if wraps else code.sized("umin", b, code.like(b, 32))
        value = code.sized("shl" if name == "vshl" else "ashr", a, amount)
    else:
        value = _operate(code, step.need(*_COMPARISONS) if name == "vset" else name, a, b)
    target, selector = _selected(step, 0)
    start, width = _part(selector)
    if selector == "h1":
        raise Unsupported(f"`{step.instruction}` with the result's selector `.h1`")
    may_saturate = name in ("vsub", "vmin", "vmax") or (is_signed and name in ("vadd", "vabsdiff"))
    if may_saturate and not selector and step.take("sat"):
        value = integers.clamp(code, value, width, is_signed)
    value = code.op("low", value)
    if step.take("add"):
        value = code.op("add32", value, step.get(3, "b32"))
    if selector:
        chosen, moved = (
            code.literal((1 << width) - 1 << start),
            integers.shift(code, "shl", value, start),
        )
        value = bitwise.merge(code, 32, chosen, moved, step.get(3, "b32"))
    step.set(target, value, "b32")


@lowers("vmad", pure=True)
def _multiply_and_add(step: Step) -> None:
    code, signs = step.code, _signs(step)[1:]
    a, b = (_word_operand(step, n + 1, sign) for n, sign in enumerate(signs))
    value = code.op("add32", code.op("mul32", a, b), step.get(3, "b32"))
    step.set(0, code.op("add32", value, TRUE) if step.take("po") else value, "b32")


@lowers(
    " ".join(f"v{op}{n}" for op in "add sub avrg absdiff min max set".split() for n in "24"), True
)
def _packed(step: Step) -> None:
    code, name, count = step.code, step.instruction.opcode[:-1], int(step.instruction.opcode[-1])
    width, (is_signed, *signs) = 32 // count, _signs(step)
    name = step.need(*_COMPARISONS) if name == "vset" else name
    (target, mask), *operands = (_selected(step, n) for n in range(3))
    words, old = [step.get(operand, "b32") for operand, _ in operands], step.get(3, "b32")

    def fields(n: int) -> list[Reg]:
        """A selector numbers the fields of both operands together, and lists the highest first."""
        chosen = [*map(int, operands[n][1][:0:-1])] or range(n * count, (n + 1) * count)
        return [
            bitwise.field(code, words[at // count], at % count * width, width, signs[n])
            for at in chosen
        ]

    results = list(map(functools.partial(_operate, code, name), fields(0), fields(1)))
    if step.take("sat"):
        results = [integers.clamp(code, result, width, is_signed) for result in results]
    written = [*map(int, mask[1:])] or range(count)
    if step.take("add"):
        total = functools.reduce(functools.partial(code.op, "add32"), (results[n] for n in written))
        return step.set(target, code.op("add32", total, old), "b32")
    merged = [
        bitwise.field(code, *((results[n], 0) if n in written else (old, n * width)), width, False)
        for n in range(count)
    ]
    return step.set(target, bitwise.pack(code, merged, width), "b32")
