"""Splits a line of IR into tokens."""

from __future__ import annotations

import re

# A comment matches with an empty group. LLVM 22 began to print `/* ... */` before some arguments.
_TOKEN = re.compile(r';.*|/\*.*?\*/|([c%@!$]?"[^"]*"|[-+]?s?nan\(\w+\)|[%@!$#]?[-+\w.$]+|\S)')
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}


def tokenize(line: str) -> list[str]:
    tokens = list(filter(None, _TOKEN.findall(line)))
    return _without_pointee_types(tokens) if "*" in tokens else tokens


def _without_pointee_types(tokens: list[str]) -> list[str]:
    """Rewrites a typed pointer of LLVM 14, such as `float addrspace(1)*`, as a `ptr`."""
    kept: list[str] = []
    for token in tokens:
        if token != "*":
            kept.append(token)
            continue
        space = kept[-4:] if kept[-4:-2] == ["addrspace", "("] else []
        kept[_start_of_type(kept, len(kept) - len(space)) :] = ["ptr", *space]
    return kept


def _start_of_type(tokens: list[str], end: int) -> int:
    start, last = end - 1, tokens[end - 1]
    depth = int(last in _OPENERS)
    while depth:
        start -= 1
        depth += (tokens[start] == last) - (tokens[start] == _OPENERS[last])
    if last != ")":
        return start
    # Parentheses hold a pointer's address space, or the parameters that follow a return type.
    return start - 2 if tokens[start - 1] == "addrspace" else _start_of_type(tokens, start)
