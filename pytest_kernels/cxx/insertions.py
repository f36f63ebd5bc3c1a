"""Inserts code into a copy of the user's text, in which every line keeps its number.

The text has one character for each byte, so that its offsets are the compiler's.
"""

from __future__ import annotations

from collections.abc import Iterable

_BOM = "\xef\xbb\xbf"


def insert(text: str, insertions: Iterable[tuple[int, str]]) -> tuple[str, list[range]]:
    """Takes offsets in order, each with its code. Gives the new text, and where each code lies.

    A byte order mark is dropped, since code may come before it.
    """
    parts: list[str] = []
    places: list[range] = []
    copied, length = len(_BOM) * text.startswith(_BOM), 0
    for offset, code in insertions:
        parts += text[copied:offset], code
        start = length + len(parts[-2])
        copied, length = max(copied, offset), start + len(code)
        places.append(range(start, length))
    return "".join([*parts, text[copied:]]), places


def with_preamble(preamble: str, text: str) -> str:
    """`preamble` is whole lines."""
    return f"{preamble}#line 1\n{text.removeprefix(_BOM)}"
