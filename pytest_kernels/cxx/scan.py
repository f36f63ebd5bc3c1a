"""Scans the user's files for the includes, macros and names that affect the generated code.

Only the compiler knows which files a source includes. The first scan uses a guess; the files that
the compiler really read are then scanned, and the build is repeated if the guess mattered.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.cxx.lexer import without_comments

_INCLUDE = re.compile(r'(?:#\s*include(?:_next)?|__has_include\s*\()\s*[<"]([^>"\n]+)[>"]')
_MACRO = re.compile(r"^\s*#\s*(?:define|undef)\s+(\w+\(?)", re.MULTILINE)
# hip_fp16.h declares these names, and a source that does not include it may declare its own.
_HALF = r"((?:__)?half2?)"
_DECLARATION = re.compile(
    rf"\b(?:struct|class|union|enum|namespace|using)\s+(?:(?:alignas|__\w+__)\s*\(+[^)]*\)+\s*)?{_HALF}\b"
    rf"|\btypedef\b(?:[^;{{]*|[^;{{]*\{{[^}}]*\}}\s*)\b{_HALF}\s*(?:;|__attribute__)"
    rf"|\b(?!return\b|const\b)\w+\s+{_HALF}\s*[=(\[;{{]"
)
_BRACKETED = re.compile(r"<[^<>()]*>|\([^()]*\)|\[[^][]*\]")
_LAST_NAME = re.compile(r"(?:\w(?<!\bconst)\s|[*&])\s*(?!__restrict|const\b)(\w+)\s*$")


@dataclass(frozen=True)
class Scan:
    includes: frozenset[str]
    # The macros that are defined or undefined. The name of a function-like one ends in `(`.
    macros: frozenset[str]
    words: frozenset[str]
    declared_halves: frozenset[str]


def scan(files: Iterable[Path]) -> Scan:
    text = "\n".join(map(code_of, files))
    halves = _DECLARATION.findall(text) if "half" in text else []
    return Scan(
        includes=frozenset(_INCLUDE.findall(text)),
        macros=frozenset(_MACRO.findall(text)),
        words=frozenset(re.findall(r"\w+", text)),
        declared_halves=frozenset(name for names in halves for name in names if name),
    )


def likely_files(source: Path, search: Sequence[Path]) -> list[Path]:
    """The source, and the user's headers that it seems to include."""
    files = {source.resolve(): source}
    pending = [source]
    while pending:
        file = pending.pop()
        for name in _INCLUDE.findall(code_of(file)):
            candidates = (directory / name for directory in (file.parent, *search))
            header = next((path for path in candidates if path.is_file()), None)
            if header and header.resolve() not in files:
                files[header.resolve()] = header
                pending.append(header)
    return list(files.values())


def function_name(expression: str) -> str:
    """The unqualified name in an expression such as `(Cast)&space::name<float>`."""
    text, replaced = expression, 1
    while replaced:
        text, replaced = _BRACKETED.subn(" ", text)
    words = re.findall(r"\w+", text)
    if words and words[-1] != "static_cast":
        return str(words[-1])
    inner = re.search(r"\(([^()]*)\)\s*$", expression)
    return function_name(inner[1]) if inner else ""


def parameter_names(files: Iterable[Path], kernel: str, count: int) -> list[str]:
    """Reads the parameter names of the kernel that has this name and `count` parameters.

    A name is empty if it cannot be read, or if several definitions disagree.
    """
    found = set()
    for file in files:
        for match in re.finditer(
            rf"\b{re.escape(kernel)}\s*\(([^;{{}}]*)\)[\w\s]*\{{", code_of(file)
        ):
            text, replaced = match[1], 1
            while replaced:
                text, replaced = _BRACKETED.subn(" ", text)
            names = [_LAST_NAME.search(part.partition("=")[0]) for part in text.split(",")]
            if len(names) == count:
                found.add(tuple(name[1] if name else "" for name in names))
    return list(found.pop()) if len(found) == 1 else [""] * count


def code_of(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""  # the compiler will say what is wrong
    return without_comments(text)
