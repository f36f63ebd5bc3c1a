"""Extended cases that are too large for a narrow index: of a row's offset, or of a batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pytest_kernels.device.launch import cdiv
from pytest_kernels.ops import strides, suite
from pytest_kernels.spec.op import Feature

OFFSETS = {
    "large_offsets": Feature(
        True, "a row may start more than 2³¹ or 2³² elements into its tensor", costly=True
    )
}
BATCH = {"large_batch": Feature(True, "the batch may be more than 65,535", costly=True)}

_SIGNED, _UNSIGNED = 2**31, 2**32
# The padding of the last row takes a GPU's memory too. This many rows before it make it small.
_FEWEST_ROWS = 16
_LARGEST_TILE = 1024
# Sizes that a spec fixes can make a case too large for the host. Each row takes pages of its own.
_MOST_ROWS, _MOST_ELEMENTS_PER_ENTRY = 2**14, 512


def offsets(
    shapes: strides.Shapes,
    sized: Callable[[str, int], suite.Case],
    tiles: Mapping[str, int],
    scope: Mapping[str, Any],
) -> Iterator[suite.Case]:
    """Yield the cases of each stride that the kernel takes. Every stride fits in an `int`.

    `sized(axis, size)` makes a small case in which the axis has that size.
    """
    for tensor, shape in strides.taken(shapes, scope).items():
        if f"ld{tensor}" in scope["given"]:
            continue
        *outer, length = shape
        # Three rows lie in one tile, so they test the offsets within a tile.
        plans = [(_SIGNED, outer[-1], sized(outer[-1], 3))]
        for axis in outer:
            # The last row starts a second tile, or a later matrix, and so tests its offset.
            case = sized(axis, min(max(tiles.get(axis, 0), _FEWEST_ROWS), _LARGEST_TILE) + 1)
            if length in case:
                # Aligned rows take a kernel's vector loads, which the three rows do not.
                case[length] = strides.aligned(case[length])
            plans += [(_UNSIGNED, axis, case)] if axis in case else []
        for limit, axis, case in plans:
            *counts, held = (suite.size(each, case, scope) for each in shape)
            before = math.prod(counts) - math.prod(counts[outer.index(axis) + 1 :])
            if 0 < before <= _MOST_ROWS:
                stride = held + strides.aligned(cdiv(limit, before))
                yield from [{**case, f"ld{tensor}": stride}] if stride < _SIGNED else ()


def batch(
    shapes: strides.Shapes, case: suite.Case, scope: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Yield the small `case` with a batch that fits neither 16 bits nor some grids' y and z."""
    elements = (
        math.prod(suite.size(axis, case, scope) for axis in outer if axis != "batch")
        * suite.size(f"ld{tensor}" if f"ld{tensor}" in scope["given"] else length, case, scope)
        for tensor, (*outer, length) in shapes.items()
    )
    if "batch" not in scope["given"] and max(elements) <= _MOST_ELEMENTS_PER_ENTRY:
        yield {**case, "batch": suite.PAST_16_BITS}


def matrices(
    shapes: strides.Shapes, tiles: Mapping[str, int], scope: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Yield both kinds of case for a suite whose sizes are `tiles`' axes and an optional batch."""
    batched = "batch" in scope["used"]
    small, _ = suite.in_both_orders(dict.fromkeys(tiles, 2))

    def sized(axis: str, size: int) -> suite.Case:
        odd = {each: count + 1 for each, count in small.items()}
        return odd | ({axis: size} if axis in tiles or batched else {})

    yield from offsets(shapes, sized, tiles, scope)
    yield from batch(shapes, small, scope) if batched else ()


def needs(shapes: strides.Shapes, axes: Mapping[str, Any]) -> Iterator[str]:
    """Yield the features of this module that a case needs."""
    for tensor, (*outer, _) in shapes.items():
        sizes = suite.extents((axes.get(f"ld{tensor}"), *(axes.get(axis, 1) for axis in outer)))
        if sizes and sizes[0] * (math.prod(sizes[1:]) - 1) >= _SIGNED:
            yield "large_offsets"
            break
    is_batched = any("batch" in shape for shape in shapes.values())
    if is_batched and max(suite.extents(axes.get("batch")), default=0) >= 2**16:
        yield "large_batch"
