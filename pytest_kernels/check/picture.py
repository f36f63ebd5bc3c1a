"""An output as a small grid of cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.formats import Array

_SKETCH_ROWS, _SKETCH_COLUMNS = 12, 64
# Fewer elements are better listed than drawn.
_FEWEST_DRAWN = 8


@dataclass(frozen=True)
class Picture:
    """The largest and the least value under each cell."""

    highest: Array
    lowest: Array
    # The elements that a cell covers, down and across.
    cell: tuple[int, int]
    # Of the matrix that is shown, where there are several.
    index: tuple[int, ...]


def picture(values: Array, rows: int, columns: int) -> Picture:
    """Of several matrices it shows the one with the largest value. A vector is one row."""
    index = np.unravel_index(values.argmax(), values.shape)[:-2] if values.ndim > 2 else ()
    highest = lowest = np.atleast_2d(values[index])
    down, across = _cell(len(highest), rows), _cell(highest.shape[1], columns)
    for axis, step in enumerate((down, across)):
        starts = np.arange(0, highest.shape[axis], step)
        highest = np.maximum.reduceat(highest, starts, axis)
        lowest = np.minimum.reduceat(lowest, starts, axis)
    return Picture(highest, lowest, (down, across), tuple(map(int, index)))


def _cell(size: int, cells: int) -> int:
    """A power of two, so that cells end where tiles do."""
    return 1 << ((size - 1) // cells).bit_length()


def sketch(name: str, mask: Array) -> Iterator[str]:
    """Lines for a message. There are none where a map would add nothing."""
    if mask.size < _FEWEST_DRAWN or mask.all():
        return
    is_column = mask.ndim == 2 and mask.shape[1] == 1
    mask = mask[:, 0] if is_column else mask
    shown = picture(mask, _SKETCH_ROWS, _SKETCH_COLUMNS)
    down, across = shown.cell
    which = f" of {name}[{', '.join(map(str, shown.index))}]" if shown.index else ""
    cell = f"{down}x{across}" if mask.ndim > 1 else str(across)
    legend = f"a mark is {cell} elements: # all, + some" if down * across > 1 else "# marks each"
    yield f"  map{which} ({legend})"
    marks = np.where(shown.lowest, "#", np.where(shown.highest, "+", "."))
    for number, row in enumerate(marks):
        yield f"  {number * down if mask.ndim > 1 else '':>6} {''.join(row)}"
