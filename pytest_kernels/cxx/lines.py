"""The text of the user's source lines."""

from __future__ import annotations

from pathlib import Path

from pytest_kernels.findings import SourceLine


def source_lines(path: str) -> list[str]:
    try:
        return Path(path).read_text("utf-8-sig", errors="replace").split("\n")
    except OSError:  # `#line` may name any file
        return []


def source_text(at: SourceLine) -> str:
    if at.function:
        return at.instruction
    return "".join(source_lines(at.path)[at.line - 1 : at.line]).strip()
