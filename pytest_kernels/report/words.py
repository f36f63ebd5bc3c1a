"""Formats counts and sizes for messages."""

from __future__ import annotations

import humanize


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    return humanize.naturalsize(number, binary=True)
