"""Joins the PTX of relocatable translation units, since nvlink gives only machine code."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_kernels.build.compilers.nvidia.ptx import NAME

# What other units cannot see has no `.visible`, `.weak` or `.extern` before it.
_PRIVATE = re.compile(
    rf"^(?:\.func\s*(?:\([^)]*\))?|\.(?:global|const|shared) [^;=\[]*?)\s*({NAME})\s*[(;=\[]", re.M
)
_FILE_NUMBER = re.compile(r"(^\s*\.(?:file|loc)\s+|, inlined_at )(\d+)", re.M)
_STRING_OR_NAME = re.compile(rf'"[^"\n]*"|(?<![\w$%.]){NAME}')
_MOST_FILES = 100_000


def link(units: Sequence[str]) -> str:
    if len(units) == 1:
        return units[0]
    taken: set[str] = set()
    texts = []
    for number, text in enumerate(units):
        private = set(_PRIVATE.findall(text))
        texts.append(_set_apart(text, number, private & taken))
        taken |= private
    return "\n".join(texts)


def _set_apart(text: str, number: int, clashing: set[str]) -> str:
    """Only the compiler's own names clash, such as `$str`, and host code never asks for those."""
    if clashing:
        text = _STRING_OR_NAME.sub(
            lambda m: f"{m[0]}$unit{number}" if m[0] in clashing else m[0], text
        )
    return _FILE_NUMBER.sub(lambda m: f"{m[1]}{int(m[2]) + number * _MOST_FILES}", text)
