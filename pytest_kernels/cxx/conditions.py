"""Evaluates the condition of an `#if` as far as that is possible without a compiler."""

from __future__ import annotations

import ast
import functools
import operator
import re
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple


class Certainty(IntEnum):
    NEVER = 0
    # It depends on something that only the compiler knows.
    MAYBE = 1
    # It holds unless an installed header defines one of the project's own macros.
    LIKELY = 2
    CERTAIN = 3


class Macro(NamedTuple):
    # None if the macro is undefined.
    text: str | None
    certainty: Certainty = Certainty.CERTAIN


class Value(NamedTuple):
    number: int
    certainty: Certainty


_UNKNOWN = Value(0, Certainty.MAYBE)
# The compiler or an installed header may define these.
_RESERVED = re.compile(r"_[A-Z_]|HIP|ROC")
_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
# Python's `~` stands for `!`, because `not` binds more loosely than a comparison.
_PYTHON = (("&&", " and "), (r"\|\|", " or "), ("!(?!=)", "~"), (r"\b(\d+)[uUlL]+\b", r"\1"))
_COMPARISONS = {
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt},
    **{ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
}


def evaluate(condition: str, macros: Mapping[str, Macro]) -> Value:
    return _value(_parsed(condition), macros)


@functools.lru_cache(maxsize=4096)
def _parsed(condition: str) -> ast.expr | None:
    text = _DEFINED.sub(r"defined(\1\2)", condition)
    for pattern, replacement in _PYTHON:
        text = re.sub(pattern, replacement, text)
    try:
        return (
            ast.parse(text.strip(), mode="eval").body
            if re.fullmatch(r"[\w\s()<>=!~]*", text)
            else None
        )
    except (SyntaxError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr | None, macros: Mapping[str, Macro]) -> Value:
    match node:
        case ast.Constant(value=int(number)):
            return Value(number, Certainty.CERTAIN)
        case ast.Name(id="true" | "false" as word):
            return Value(word == "true", Certainty.CERTAIN)
        case ast.Name(id=name):
            text, certainty = _macro(name, macros)
            is_number = text is None or re.fullmatch(r"[0-9]+", text)
            return Value(int(text or 0), certainty) if is_number else _UNKNOWN
        case ast.Call(func=ast.Name(id="defined"), args=[ast.Name(id=name)]):
            text, certainty = _macro(name, macros)
            return Value(text is not None, certainty)
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            value = _value(operand, macros)
            return Value(not value.number, value.certainty)
        case ast.BoolOp(op=op, values=operands):
            values, decisive = [_value(each, macros) for each in operands], isinstance(op, ast.Or)
            deciding = [each.certainty for each in values if bool(each.number) == decisive]
            if deciding:
                return Value(decisive, max(deciding))
            return Value(not decisive, min(each.certainty for each in values))
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
            a, b = _value(left, macros), _value(right, macros)
            return Value(_COMPARISONS[type(op)](a.number, b.number), min(a.certainty, b.certainty))
    return _UNKNOWN


def _macro(name: str, macros: Mapping[str, Macro]) -> Macro:
    assumed = Certainty.MAYBE if _RESERVED.match(name) else Certainty.LIKELY
    return macros.get(name, Macro(None, assumed))
