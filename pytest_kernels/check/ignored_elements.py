"""Finds elements of an input that a reference ignores, by changing them and running it again."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from pytest_kernels.check.formats import Array

# The reruns process about this many elements in all, within the limits on their number.
_ELEMENTS = 1 << 22
_FEWEST_RUNS, _MOST_RUNS = 12, 256
# The search ends after this many elements in a row that the reference uses.
_PATIENCE = 24
_FAR = 1e4

Box = tuple[slice, ...]


def ignored_elements(
    values: Array, is_same: Callable[[Array], bool], elements: int, rng: np.random.Generator
) -> Array:
    """Mask some ignored elements. `is_same` says whether these values give the same outputs.

    Each ignored element that is found grows into a box, which reaches the elements that are used.
    `elements` is the size of the whole case.
    """
    runs = int(np.clip(_ELEMENTS // max(elements, 1), _FEWEST_RUNS, _MOST_RUNS))
    # A maximum or a filter ignores an element only while it has certain values.
    fillers = [np.nan, _FAR, -_FAR, 0, *np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9])]
    found = np.zeros(values.shape, bool)

    def ignores(box: Box, tried: int) -> bool:
        nonlocal runs
        mask = found.copy()
        mask[box] = True
        for filler in fillers[:tried]:
            runs -= 1
            if not is_same(np.where(mask, filler, values)):
                return False
        return True

    if ignores((), len(fillers)):
        return ~found
    misses = 0
    for point in _points(values.shape, rng):
        if runs <= 0 or misses >= _PATIENCE:
            break
        box = tuple(slice(at, at + 1) for at in point)
        misses += 1
        if found[point] or not ignores(box, 3):
            continue
        grown = _grown(box, values.shape, lambda each: ignores(each, 1))
        for each in (grown, box):
            if ignores(each, len(fillers)):
                found[each], misses = True, 0
                break
    return found


def _points(shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[tuple[int, ...]]:
    """The corners, where padding and unused triangles lie, and then random elements."""
    yield from itertools.islice(itertools.product(*((extent - 1, 0) for extent in shape)), 8)
    while True:
        point = tuple(int(rng.integers(extent)) for extent in shape)
        yield point
        yield from [(*point[:-1], shape[-1] - 1)] if len(shape) > 1 else ()


def _grown(box: Box, shape: tuple[int, ...], ignores: Callable[[Box], bool]) -> Box:
    """Move each face of the box outwards by bisection, beginning with the innermost dimension."""
    for axis, is_stop in itertools.product(reversed(range(len(shape))), (False, True)):
        own = box[axis]
        good, bad = (own.stop, shape[axis] + 1) if is_stop else (own.start, -1)
        # A face usually reaches the tensor's edge, so that is tried first.
        face = shape[axis] if is_stop else 0
        while abs(bad - good) > 1:
            span = slice(own.start, face) if is_stop else slice(face, own.stop)
            wider = (*box[:axis], span, *box[axis + 1 :])
            if ignores(wider):
                box, good = wider, face
            else:
                bad = face
            face = (good + bad) // 2
    return box
