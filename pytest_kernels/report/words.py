"""Numbers as people read them."""

from __future__ import annotations

import humanize


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size(number: float) -> str:
    return humanize.naturalsize(number, binary=True)
