"""Detects a 16-bit output that was rounded in one direction, as by dropping its low bits.

Each such element is within an ulp, so only the signs of many errors show it. The mean error does
not suffice, because a right kernel that rounds a constant or a row's sum to 16 bits is biased too.
"""

from __future__ import annotations

import numpy as np

from pytest_kernels.check.formats import Array, format_of
from pytest_kernels.check.magnitudes import magnitude_quantile, sample

# The ulps by which the kernel's value may differ from the reference's before it is rounded.
MARGIN = 1 / 64
# The share of elements that may go against the direction, because they lost accuracy earlier.
_EXCEPTIONS = 1 / 200
# The wrongly rounded elements that prove a bias: of one rounding, and of up to a few in a row.
_FEW, _MANY = 12, 256
_MOST_ULPS = 8


def directed_rounding(actual: Array, expected: Array) -> str | None:
    """The direction in which `actual` was rounded, or None if it shows no such bias."""
    if actual.dtype.itemsize != 2 or actual.size < _FEW:
        return None
    format = format_of(actual.dtype)
    got, wanted = sample(actual), sample(expected)
    spacing = format.ulp(wanted)
    error = (got - wanted) / spacing
    if np.count_nonzero(np.abs(error) > 0.5 + MARGIN) < _FEW:
        return None
    # Small elements carry the errors of larger terms, and subnormals may be flushed.
    smallest = max(format.tiny, magnitude_quantile(wanted, 0.5) / 4)
    usable = np.isfinite(error) & (np.abs(wanted) >= smallest) & (np.abs(wanted) < format.max)
    # Equal values have equal errors, so they count once.
    wanted, first = np.unique(wanted[usable], return_index=True)
    spacing, error = spacing[usable][first], error[usable][first]
    directions = {
        "toward zero": -np.sign(wanted),
        "away from zero": np.sign(wanted),
        "down": -1,
        "up": 1,
    }
    for direction, sign in directions.items():
        along = error * sign
        wrong, exceptions = np.count_nonzero(along > 0.5 + MARGIN), _EXCEPTIONS * along.size
        is_one_rounding = np.count_nonzero(along > 1 + MARGIN) <= exceptions
        if (
            wrong >= (_FEW if is_one_rounding else _MANY)
            and np.count_nonzero(along < -MARGIN) <= exceptions
            and along.max() < _MOST_ULPS
        ):
            is_factor = _is_multiple(wanted, error * spacing, spacing) or (
                not is_one_rounding and _is_proportional(along, np.abs(wanted) / spacing)
            )
            return None if is_factor else direction
    return None


def _is_proportional(error: Array, size: Array) -> bool:
    """Whether the mean error is a share of each element's size, both in ulps.

    That is the bias of a rounded factor, however many roundings follow it. A directed rounding adds
    half an ulp whatever the size, which shows as the intercept of a fitted line.
    """
    centred = size - size.mean()
    slope = centred @ error / (centred @ centred)
    intercept = error.mean() - slope * size.mean()
    uncertainty = np.std(error - slope * size) * np.sqrt(np.mean(size**2) / (centred @ centred))
    return bool(intercept < max(0.25, 3 * uncertainty))


def _is_multiple(wanted: Array, error: Array, spacing: Array) -> bool:
    """Whether the result is a correctly rounded multiple, as when a factor was rounded first."""
    relative, reach = error / wanted, 0.501 * spacing / np.abs(wanted)
    return bool((relative - reach).max() <= (relative + reach).min())
