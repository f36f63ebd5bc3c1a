"""Parses a compiler's output into diagnostics."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

_MESSAGE = re.compile(
    r"(?:(?P<file>.+?):(?P<line>\d+):(?:\d+:)? |[\w.+-]+: )?"
    r"(?:fatal )?(?P<severity>error|warning|note|remark): (?P<text>.*)"
)
_IGNORED_LINE = re.compile(
    r"In file included from |\d+ (errors?|warnings?)\b.* generated|failed to execute:"
    r"|.*command failed with exit code|.*too many errors emitted"
)


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    text: str
    file: str = ""
    line: int = 0
    # The message as the compiler printed it, including the source line under it.
    printed: str = ""
    notes: tuple[Diagnostic, ...] = ()


def parse(output: str, failed: bool) -> tuple[Diagnostic, ...]:
    """Reads the format of clang and gcc. A failure always gives at least one error."""
    found: list[Diagnostic] = []
    lines = [line for line in output.splitlines() if line.strip() and not _IGNORED_LINE.match(line)]
    for line in lines:
        if not line[0].isspace() and (match := _MESSAGE.fullmatch(line)):
            file, number = match["file"] or "", int(match["line"] or 0)
            found.append(Diagnostic(match["severity"], match["text"], file, number, line))
        elif found:
            found[-1] = replace(found[-1], printed=f"{found[-1].printed}\n{line}")
    grouped: list[Diagnostic] = []
    for item in found:
        if item.severity == "note" and grouped:
            grouped[-1] = replace(grouped[-1], notes=(*grouped[-1].notes, item))
        else:
            grouped.append(item)
    if failed and not any(item.severity == "error" for item in grouped):
        text = "\n".join(lines[-10:]) or "the compiler failed without a message"
        grouped.append(Diagnostic("error", text, printed=text))
    return tuple(grouped)
