"""Parses PTX's types, numbers and declarations."""

from __future__ import annotations

import ast
import math
import operator
import re
import struct
from collections.abc import Callable, Iterator

from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx.syntax import Function, Number, Variable

NAME = r"[%$A-Za-z_][\w$]*"
TYPE_BITS = {
    **{f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)},
    **dict(pred=1, b128=128, f16=16, bf16=16, f32=32, tf32=32, f64=64),
    **dict.fromkeys("f16x2 bf16x2 s16x2 u16x2".split(), 32),
    **dict.fromkeys("e4m3x2 e5m2x2".split(), 16),
}
_SPACES = ("global", "const", "shared", "local", "param", "reg")
_QUALIFIERS = re.compile(r"(?:\s*\.(?:align\s+\w+|attribute\([^)]*\)|[\w:]+))*\s*")
_DECLARATOR = re.compile(rf"({NAME}(?:<\d+>)?)\s*((?:\[\d*\]\s*)*)")
_HEADER = re.compile(
    rf"\.(?P<kind>entry|func)\s*(?:\.attribute\s*\(.*?\)\)\s*)?(?:\((?P<results>[^)]*)\))?\s*"
    rf"(?P<name>{NAME})\s*(?:\((?P<parameters>[^)]*)\))?(?P<directives>.*)",
    re.S,
)
_FLOAT_BITS = re.compile(r"(-?)0([fd])([\da-f]{16}|[\da-f]{8})", re.I)
_DECIMAL = re.compile(r"-?(\d+\.\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?", re.I)
_OPERATORS: dict[type[ast.AST], Callable[..., int]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.LShift: lambda a, b: a << b % 64, ast.RShift: lambda a, b: a >> b % 64},
    **{ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert},
}


def number(text: str) -> Number:
    """A literal, or an integer expression such as `4 * 16`, which inline assembly may have."""
    if text.isdigit() and (text[0] != "0" or text == "0"):
        return Number(int(text))
    if found := _FLOAT_BITS.fullmatch(text):
        bits = 32 if found[2] in "fF" else 64
        return Number(int(found[3], 16) ^ bool(found[1]) << bits - 1, bits)
    if _DECIMAL.fullmatch(text):
        return Number(int.from_bytes(struct.pack("<d", float(text)), "little"), 64)
    python = re.sub(r"\b0(?=\d)", "0o", re.sub(r"(?<=[\dA-Fa-f])U\b", "", text))
    try:
        return Number(
            _evaluate(ast.parse(python.replace("WARP_SZ", "32").strip(), mode="eval").body)
        )
    except (SyntaxError, KeyError):
        raise Unsupported(f"the PTX expression `{text}`") from None


def _evaluate(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](_evaluate(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
    raise KeyError


def variables(text: str) -> Iterator[Variable]:
    """The variables of one declaration. Numbered registers are one, with a name like `%r<9>`."""
    text, _, initializer = text.partition("=")
    start = _QUALIFIERS.match(text)
    assert start
    words = re.findall(r"\.(\w+)", start[0])
    space = next((word for word in words if word in _SPACES), None)
    type_ = next((word for word in words if word in TYPE_BITS), None)
    if space is None or type_ is None:
        raise Unsupported(f"the PTX declaration `{' '.join(text.split())}`")
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    element = max(TYPE_BITS[type_] // 8, 1) * lanes
    # The alignment after `.ptr` is that of what a parameter points to.
    stated = re.search(r"\.align\s+(\w+)", start[0].partition(".ptr")[0])
    align = int(stated[1], 0) if stated else element
    for name, dimensions in _DECLARATOR.findall(text, start.end()):
        counts = re.findall(r"\[(\d*)\]", dimensions)
        size = element * math.prod(map(int, counts)) if all(counts) else None
        if size is None and initializer:
            size = element * (initializer.count(",") + 1)
        flags = "extern" in words, "managed" in words
        yield Variable(name, space, size, align, type_, *flags, initializer.strip())


def header(text: str) -> Function | None:
    """The function that `text` declares, with no body yet, or None if it declares none."""
    if not (found := _HEADER.search(text)):
        return None
    parameters, results = (
        [
            each
            for part in (found[group] or "").split(",")
            if part.strip()
            for each in variables(part)
        ]
        for group in ("parameters", "results")
    )
    return Function(
        found["name"], found["kind"] == "entry", parameters, results, found["directives"]
    )
