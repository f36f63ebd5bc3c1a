"""Finds a pattern in the wrong values of an output, such as a constant factor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, format_of, is_integer

# Fewer wrong elements than this could fit a pattern by chance.
_FEWEST = 3
# Outputs with more elements are not searched for a pattern, because the search copies them.
_LARGEST = 1 << 24


def symptom(actual: Array, expected: Array, wrong: Array) -> str | None:
    if not _FEWEST <= np.count_nonzero(wrong) <= wrong.size <= _LARGEST:
        return None
    precision = 1e-9 if is_integer(actual.dtype) else max(4 * format_of(actual.dtype).unit, 1e-4)
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    return next(_symptoms(got, wanted, wrong, precision), None)


def _symptoms(actual: Array, expected: Array, wrong: Array, precision: float) -> Iterator[str]:
    got, wanted = actual[wrong], expected[wrong]
    if np.isnan(got).all():
        yield "every wrong element is NaN"
    if (got == got[0]).all():
        yield f"every wrong element is {got[0]:g}"
    if not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return
    slack = precision * (np.abs(got) + np.median(np.abs(got)))
    errors = np.abs(got - wanted)

    def explains(guess: Array) -> bool:
        # A guess must also fit far better than the reference, or any small error would match it.
        misses = np.abs(got - guess)
        return bool((misses <= slack).all() and misses.sum() < errors.sum() / 8)

    if actual.ndim > 1:
        turned = expected.swapaxes(-1, -2).reshape(expected.shape)
        unturned = expected.reshape(expected.swapaxes(-1, -2).shape).swapaxes(-1, -2)
        if explains(turned[wrong]) or explains(unturned[wrong]):
            yield "the output is transposed"
    # A factor and an offset can be distinguished only if the expected values vary.
    if np.ptp(wanted):
        factor = got @ wanted / (wanted @ wanted)
        if explains(factor * wanted):
            yield f"every wrong element is off by a constant factor of {factor:.4g}"
        offset = np.median(got - wanted)
        if explains(wanted + offset):
            yield f"every wrong element is off by a constant {offset:+.4g}"
    nouns = ("column", "row") if actual.ndim > 1 else ("element",)
    for back, noun in enumerate(nouns, 1):
        for step, which in ((1, "previous"), (-1, "next")):
            shifted = np.roll(expected, step, -back)
            # A shift can bring any value in at the edge, so the edge is not compared.
            edge: Any = (..., min(step, 0), *[slice(None)] * (back - 1))
            shifted[edge] = actual[edge]
            inner = wrong.copy()
            inner[edge] = False
            if np.count_nonzero(inner) >= _FEWEST and explains(shifted[wrong]):
                yield f"the output is shifted: it holds the {which} {noun}'s values"
