"""The kinds of size that expose bugs: round a boundary, degenerate, prime, tiny and large."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from pytest_kernels.device.launch import cdiv

# So many attempts keep to the likeliest tile.
_FAITHFUL_ATTEMPTS = 4
_WAVES = (32, 64)
_VECTORS = (4, 4, 8, 2, 16)


@dataclass(frozen=True)
class Dimension:
    # The sizes that are allowed, in ascending order.
    values: Sequence[int]
    # The extents of the tiles that may divide it, the likeliest first.
    tiles: Sequence[int]

    def at_least(self, size: int) -> int:
        return self.values[min(bisect.bisect_left(self.values, size), len(self.values) - 1)]

    def at_most(self, size: int) -> int:
        return self.values[max(bisect.bisect_right(self.values, size) - 1, 0)]


def ascending(values: Sequence[int], most: int) -> Sequence[int]:
    """The values, without magnitudes far over both `most` and the least. A range stays lazy."""
    if not isinstance(values, range):
        return sorted(set(values))
    rising = values if values.step > 0 else values[::-1]
    most += max(rising[0], -rising[-1], 0)
    start, step = rising.start, rising.step
    kept = rising[max(cdiv(-most - start, step), 0) : max((most - start) // step + 1, 0)]
    return kept or rising[:1]


def multiple(period: int, least: int) -> int:
    return period * max(cdiv(least, period), 1)


def _prime(least: int) -> int:
    return next(
        number
        for number in itertools.count(max(least, 2))
        if all(number % factor for factor in range(2, math.isqrt(number) + 1))
    )


def _whole_vectors(rng: Random, start: int, tile: int) -> int:
    """A size that takes a kernel's vector path, and still ends within a tile."""
    width = rng.choice(_VECTORS)
    size = multiple(width, start)
    return size + width * (size % tile == 0)


# Each gives a size of about `start` or more, for a tile of this extent.
_KINDS: dict[str, Callable[[Random, int, int], int]] = {
    "past a tile": lambda rng, start, tile: multiple(tile, start - 1) + 1,
    "degenerate": lambda rng, start, tile: start + 1,
    "whole vectors": _whole_vectors,
    "short of a tile": lambda rng, start, tile: multiple(tile, start + 1) - 1,
    "prime": lambda rng, start, tile: _prime(start),
    "whole tiles": lambda rng, start, tile: multiple(tile, start),
    "half a vector": lambda rng, start, tile: multiple(4, start) + 2,
    "tiny": lambda rng, start, tile: start,
    "round a wave": lambda rng, start, tile: (
        multiple(rng.choice(_WAVES), start + 1) + rng.choice((-1, 0, 1))
    ),
    "large": lambda rng, start, tile: start,
    "any": lambda rng, start, tile: start,
}
KINDS = tuple(_KINDS)


def draw(kind: str, order: Mapping[str, Dimension], rng: Random, attempt: int) -> dict[str, int]:
    """Sizes of one kind that rise from axis to axis, as far as each axis's values allow.

    Later attempts stray further from the kind, since the earlier ones were not allowed or not new.
    """
    sizes, least = {}, 1
    for place, (axis, dimension) in enumerate(order.items()):
        values, is_last = dimension.values, place == len(order) - 1
        tile = dimension.tiles[0] if attempt < _FAITHFUL_ATTEMPTS else rng.choice(dimension.tiles)
        least = max(least, values[0])
        if kind == "tiny":
            start = least + rng.randrange(1, 4 + attempt)
        else:
            start = least + rng.randrange(tile * rng.choice((1, 1, 2, 4) if is_last else (1,)))
        size = _KINDS[kind](rng, start, tile)
        if kind == "degenerate" and (place == 0 or (not is_last and rng.random() < 0.25)):
            # An empty case checks little, so it is not the first choice.
            size = values[0] if attempt == 1 or values[0] < 0 else max(attempt * is_last, 1)
        elif kind == "large" and is_last:
            size = values[max((len(values) >> attempt // 2) - rng.randint(1, 8), 0)]
        elif kind == "any":
            size = values[int(len(values) ** rng.random()) - 1] if attempt % 2 else size
            size = rng.choice(values) if attempt % 4 == 0 else size
        sizes[axis] = dimension.at_least(size)
        least = sizes[axis] + 1
    return sizes
