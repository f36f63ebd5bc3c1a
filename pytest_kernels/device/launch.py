"""The shape of one launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Launch:
    """`grid` counts blocks and `block` threads. `shared` is dynamic LDS, in bytes."""

    grid: int | Sequence[int]
    block: int | Sequence[int]
    shared: int = 0
    cooperative: bool = False
    symbols: Mapping[str, Any] = field(default_factory=dict)


def cdiv(numerator: int, denominator: int) -> int:
    """Divide, rounding up."""
    # The usual `-(-a // b)` would wrap around for numpy's unsigned integers.
    return numerator // denominator + (numerator % denominator != 0)
