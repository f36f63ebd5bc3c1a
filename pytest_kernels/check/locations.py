"""Describes in words where some elements lie in a buffer."""

from __future__ import annotations

from collections.abc import Sequence

import humanize
import numpy as np
from numpy.typing import NDArray

_LISTED = 4


def describe(
    mask: NDArray[np.bool_],
    axis_names: Sequence[str | None] | None = None,
    tile: Sequence[int | None] | None = None,
) -> str:
    """Count the true elements and say where they lie. The other arguments are per dimension."""
    count = int(np.count_nonzero(mask))
    total = f"{count} of {mask.size} element{'' if mask.size == 1 else 's'}"
    unknown = [None] * mask.ndim
    places = [
        place
        for axis, (name, extent) in enumerate(
            zip(axis_names or unknown, tile or unknown, strict=True)
        )
        if count and (place := _place(mask, axis, name, extent))
    ]
    return f"{total}, {'all ' if count > 1 else ''}{' and '.join(places)}" if places else total


def _place(mask: NDArray[np.bool_], axis: int, name: str | None, extent: int | None) -> str | None:
    size = mask.shape[axis]
    hit = np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis})))
    first, last = int(hit[0]), int(hit[-1])
    if len(hit) == size:
        return None
    noun = {1: "column", 2: "row"}.get(mask.ndim - axis) if mask.ndim > 1 else None
    label = name or noun or ("index" if mask.ndim == 1 else f"index {axis}")
    indices = _indices(hit)
    if extent and size > extent and first // extent == last // extent:
        number = first // extent
        tile = f"tile {noun}" if noun else "tile"
        ordinal = {0: "first", (size - 1) // extent: "last"}.get(number)
        which = f"the {ordinal} {tile}" if ordinal else f"{tile} {number}"
        return f"in {which} ({label} = {indices})" if indices else f"in {which}"
    if step := _period(hit, size):
        return f"in every {humanize.ordinal(step)} {noun or 'element'} ({label} = {indices})"
    return f"at {label} = {indices}" if indices else None


def _period(hit: NDArray[np.intp], size: int) -> int | None:
    """The step between the indices, if it is constant, over 1 and spans the whole dimension."""
    steps = np.unique(np.diff(hit))
    is_regular = len(hit) > 2 and len(steps) == 1 and steps[0] > 1
    return int(steps[0]) if is_regular and max(hit[0], size - 1 - hit[-1]) < steps[0] else None


def _indices(hit: NDArray[np.intp]) -> str | None:
    """A short spelling of the indices, or None if they are scattered."""
    steps = np.unique(np.diff(hit))
    if steps.tolist() == [1]:
        return f"{hit[0]}..{hit[-1]}"
    if len(hit) <= _LISTED:
        return ", ".join(map(str, hit))
    return f"{hit[0]}, {hit[1]}, ..., {hit[-1]}" if len(steps) == 1 else None
