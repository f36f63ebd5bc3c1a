"""The shape of one launch, and its progress."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Launch:
    """`grid` counts blocks and `block` threads. `shared` is dynamic LDS, in bytes."""

    grid: int | Sequence[int]
    block: int | Sequence[int]
    shared: int = 0
    cooperative: bool = False
    symbols: Mapping[str, Any] = field(default_factory=dict)


class LaunchProgress(NamedTuple):
    kernel: str
    # The trial or replay that is running, each of which starts again from the first block.
    stage: str
    finished: int
    blocks: int
    seconds: float


# It is told the id of the launching process, and the progress, or None when the launch has ended.
ProgressListener = Callable[[int, LaunchProgress | None], None]


def cdiv(numerator: int, denominator: int) -> int:
    """Divide, rounding up."""
    # The usual `-(-a // b)` would wrap around for numpy's unsigned integers.
    return numerator // denominator + (numerator % denominator != 0)
