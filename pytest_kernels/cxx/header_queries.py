"""Finds the headers that `__has_include` asks about, since a compiler lists only those it found.

Conditions are not evaluated, so the result covers every definition of every macro.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pytest_kernels.cxx.lexer import HEADER_NAME, without_comments

_OPERATORS = ("__has_include", "__has_include_next", "__has_embed")
_DIRECTIVE = re.compile(
    r"^\s*(?:#|%:)\s*(?:define\s+(?P<macro>\w+)(?:\((?P<parameters>[^)]*)\))?|(?:el)?if\b)"
    r"(?P<body>.*)",
    re.MULTILINE,
)
_DEFINED = re.compile(r"\bdefined\b\s*\(?\s*\w+")
_OPERAND = re.compile(rf"\s*\(\s*(?:({HEADER_NAME.pattern})|(\w+)\s*\))")


@dataclass
class Queries:
    headers: set[str] = field(default_factory=set)
    # Each query whose header is computed in a way that is not followed, with its file.
    unresolved: list[tuple[str, str]] = field(default_factory=list)


def find(texts: Mapping[str, str]) -> Queries:
    """`texts` holds each file that the compiler read, by name."""
    queries, operators = Queries(), list(_OPERATORS)
    texts = {file: text.replace("\\\n", "") for file, text in texts.items()}
    # A macro that passes its argument to an operator is appended, and so is searched for in turn.
    for operator in operators:
        for file, directive in _directives(texts, operator):
            body = _DEFINED.sub(" ", directive["body"])
            for use in re.finditer(rf"\b{operator}\b", body):
                operand = _OPERAND.match(body, use.end())
                if _forwards(directive, operand, body[use.end() :]):
                    operators += {directive["macro"]} - {*operators}
                elif (headers := _asked(texts, directive, operand)) is not None:
                    queries.headers |= headers
                else:
                    queries.unresolved.append((file, directive[0].strip()))
    return queries


def _forwards(directive: re.Match[str], operand: re.Match[str] | None, rest: str) -> bool:
    """Whether a directive defines another name for the operator."""
    if directive["parameters"] is None:
        return bool(directive["macro"]) and not rest.strip()
    only = directive["parameters"].strip().replace("...", "__VA_ARGS__")
    return operand is not None and operand[4] == only


def _asked(
    texts: Mapping[str, str], directive: re.Match[str], operand: re.Match[str] | None
) -> set[str] | None:
    parameters = set(re.findall(r"\w+", directive["parameters"] or ""))
    if operand is None or parameters & set(re.findall(r"\w+", operand[3] or operand[4] or "")):
        return None
    return _headers(texts, operand[1] or operand[4])


def _headers(texts: Mapping[str, str], operand: str, seen: Iterable[str] = ()) -> set[str] | None:
    """The headers that an operand may name, or None if that cannot be told."""
    if literal := HEADER_NAME.fullmatch(operand):
        return {literal[1] or literal[2]}
    if not operand.isidentifier() or operand in seen:
        return None
    headers: set[str] = set()
    for _, directive in _directives(texts, operand):
        if directive["macro"] == operand:
            more = _headers(texts, directive["body"].strip(), [*seen, operand])
            if more is None:
                return None
            headers |= more
    return headers


def _directives(texts: Mapping[str, str], word: str) -> Iterator[tuple[str, re.Match[str]]]:
    """The definitions and conditions that contain `word`, with their files."""
    for file, text in texts.items():
        if word in text:
            yield from ((file, found) for found in _directives_in(text) if word in found[0])


@functools.lru_cache(maxsize=64)
def _directives_in(text: str) -> tuple[re.Match[str], ...]:
    """Cached, because every build reads the same few system headers that hold a query."""
    return tuple(_DIRECTIVE.finditer(without_comments(text)))
