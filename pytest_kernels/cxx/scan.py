"""A rough reading of the user's files, for what the generated unit must allow for.

Which files a source includes is for the compiler to say: a unit is checked against a survey of its
real dependencies, and made again if the first guess was wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.cxx.lexer import without_comments

_INCLUDE = re.compile(r'(?:#\s*include(?:_next)?|__has_include\s*\()\s*[<"]([^>"\n]+)[>"]')
_MACRO = re.compile(r"^\s*#\s*(?:define|undef)\s+(\w+\(?)", re.MULTILINE)
# Names that hip_fp16.h takes, and that a source without it may have taken for itself.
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
    # Those that take arguments end in a parenthesis.
    macros: frozenset[str]
    words: frozenset[str]
    declared_halves: frozenset[str]


def scan(files: Iterable[Path]) -> Scan:
    text = "\n".join(map(_code, files))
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
        for name in _INCLUDE.findall(_code(file)):
            candidates = (directory / name for directory in (file.parent, *search))
            header = next((path for path in candidates if path.is_file()), None)
            if header and header.resolve() not in files:
                files[header.resolve()] = header
                pending.append(header)
    return list(files.values())


def parameter_names(files: Iterable[Path], kernel: str, count: int) -> list[str]:
    """From the definition of a kernel of that name and length. A name is empty where in doubt."""
    found = set()
    for file in files:
        for match in re.finditer(
            rf"\b{re.escape(kernel)}\s*\(([^;{{}}]*)\)[\w\s]*\{{", _code(file)
        ):
            text, replaced = match[1], 1
            while replaced:
                text, replaced = _BRACKETED.subn(" ", text)
            names = [_LAST_NAME.search(part.partition("=")[0]) for part in text.split(",")]
            if len(names) == count:
                found.add(tuple(name[1] if name else "" for name in names))
    return list(found.pop()) if len(found) == 1 else [""] * count


def _code(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""  # the compiler will say what is wrong
    return without_comments(text)
