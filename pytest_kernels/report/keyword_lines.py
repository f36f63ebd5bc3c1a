"""Finds the source line of a keyword argument in a spec."""

from __future__ import annotations

import ast

from pytest_kernels.spec.kernel import Origin


def keyword_line(origin: Origin, keyword: str | None) -> int:
    """Returns the line of `keyword=` in the call at `origin`, or else the line of the call."""
    try:
        tree = ast.parse(origin.path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return origin.line
    lines = (
        each.lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and node.lineno == origin.line
        for each in node.keywords
        if keyword and each.arg == keyword
    )
    return next(lines, origin.line)
