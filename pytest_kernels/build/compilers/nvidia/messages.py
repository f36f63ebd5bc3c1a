"""Rewrites nvcc's messages in clang's format and words, which the rest of the build expects."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_kernels.build import diagnostics
from pytest_kernels.build.diagnostics import Diagnostic

_FRONT_END = re.compile(
    r"(?P<file>\S.*?)\((?P<line>\d+)\): (?:catastrophic |internal )?"
    r"(?P<severity>[Ee]rror|[Ww]arning|note|remark)(?: #[\w-]+)?: (?P<text>.*)"
)
_INSTANTIATION = re.compile(
    r'\s+(?:detected during )?[\w ]+ of (?:\w+ )?"(?P<what>.*)"[^"]* at line (?P<line>\d+)'
    r"(?: of (?P<file>.*))?"
)
_IGNORED_LINE = re.compile(
    r"\d+ (catastrophic )?errors? detected|Remark: |[Cc]ompilation terminated"
)
_WORDS = (
    (r'identifier "(\w+)" is undefined$', r"use of undeclared identifier '\1'"),
    (r'(?:namespace|class) (".*") has no member "(\w+)"', r"no member named '\2' in \1"),
    (r'^(.*warning: )"(\w+)" redefined', r"\1'\2' macro redefined"),
    (r"cannot determine which instance of .*function", r"\g<0>, an overloaded function,"),
    (r"^nvcc (?:fatal|error) *: ", "nvcc: error: "),
)


def parse(output: str, failed: bool, folder: Path) -> tuple[Diagnostic, ...]:
    lines: list[str] = []
    # The file that the current front-end message cites, or empty outside such a message.
    file = ""
    for line in output.splitlines():
        if message := _FRONT_END.fullmatch(line):
            file, number = message["file"], int(message["line"])
            lines.append(f"{file}:{number}: {message['severity'].lower()}: {message['text']}")
            lines += _quote(folder / file, number)
        elif file and (step := _INSTANTIATION.fullmatch(line)):
            where = f"{step['file'] or file}:{step['line']}"
            lines.append(f"{where}: note: in instantiation of template '{step['what']}'")
        elif not file or line[:1].strip():
            file = ""
            lines += [] if _IGNORED_LINE.match(line) else [line]
    text = "\n".join(lines)
    for pattern, replacement in _WORDS:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return diagnostics.parse(text, failed)


def _quote(file: Path, number: int) -> list[str]:
    """Quotes the line as the user wrote it. nvcc's own quotation has its macros expanded."""
    try:
        lines = file.read_text("utf-8-sig", "replace").split("\n")
    except OSError:
        return []
    return [f"  {line.strip()}" for line in lines[number - 1 : number]]
