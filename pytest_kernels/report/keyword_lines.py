"""Finding the line of a spec's keyword."""

from __future__ import annotations

import ast

from pytest_kernels.spec.kernel import Origin


def keyword_line(origin: Origin, keyword: str | None) -> int:
    """The line of the statement itself, where it does not spell the keyword out."""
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
