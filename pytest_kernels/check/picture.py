"""Reduces an output to a small grid of cells, for the maps in messages and reports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.formats import Array

_SKETCH_ROWS, _SKETCH_COLUMNS = 12, 64
# An output with fewer elements than this gets no map.
_FEWEST_DRAWN = 8


@dataclass(frozen=True)
class Picture:
    """The largest and the smallest value in each cell of the grid."""

    highest: Array
    lowest: Array
    # The number of elements that a cell covers, down and across.
    cell: tuple[int, int]
    # The index of the matrix that is shown, if the output is a batch of matrices.
    index: tuple[int, ...]


def picture(values: Array, rows: int, columns: int) -> Picture:
    """Reduce `values` to a grid. A batch shows the matrix that holds the largest value."""
    index = np.unravel_index(values.argmax(), values.shape)[:-2] if values.ndim > 2 else ()
    highest = lowest = np.atleast_2d(values[index])
    down, across = _cell(len(highest), rows), _cell(highest.shape[1], columns)
    for axis, step in enumerate((down, across)):
        starts = np.arange(0, highest.shape[axis], step)
        highest = np.maximum.reduceat(highest, starts, axis)
        lowest = np.minimum.reduceat(lowest, starts, axis)
    return Picture(highest, lowest, (down, across), tuple(map(int, index)))


def _cell(size: int, cells: int) -> int:
    """A cell's extent. It is a power of two, so that cell borders line up with tile borders."""
    return 1 << ((size - 1) // cells).bit_length()


def sketch(name: str, mask: Array) -> Iterator[str]:
    """Yield the lines of a mismatch's map, or none if the output is tiny or entirely wrong."""
    if mask.size < _FEWEST_DRAWN or mask.all():
        return
    is_column = mask.ndim == 2 and mask.shape[1] == 1
    mask = mask[:, 0] if is_column else mask
    shown = picture(mask, _SKETCH_ROWS, _SKETCH_COLUMNS)
    down, across = shown.cell
    which = f" of {name}[{', '.join(map(str, shown.index))}]" if shown.index else ""
    cell = f"{down}x{across}" if mask.ndim > 1 else str(across)
    legend = "# is a wrong element"
    if down * across > 1:
        legend = f"each cell is {cell} elements: # all wrong, + some wrong"
    yield f"  map{which} ({legend})"
    marks = np.where(shown.lowest, "#", np.where(shown.highest, "+", "."))
    for number, row in enumerate(marks):
        yield f"  {number * down if mask.ndim > 1 else '':>6} {''.join(row)}"
