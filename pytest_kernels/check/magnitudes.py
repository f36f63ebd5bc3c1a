"""The sizes of an array's elements, which errors are measured against."""

from __future__ import annotations

import numpy as np

from pytest_kernels.check.formats import Array

_SAMPLE = 1 << 16


def sample(array: Array) -> Array:
    """The elements in fp64, or those at an odd stride if there are many."""
    return np.asarray(array.flat[:: 2 * (array.size // _SAMPLE) + 1], np.float64)


def magnitude_quantile(array: Array, quantile: float) -> float:
    """A quantile of the magnitudes of the finite, nonzero elements. A large array is sampled."""
    values = np.abs(sample(array))
    values = np.sort(values[np.isfinite(values) & (values > 0)])
    return float(values[int(quantile * (values.size - 1))]) if values.size else 0.0


def finite_magnitude(array: Array) -> Array:
    """Each element's magnitude, or 0 if it is NaN or Inf."""
    return np.asarray(np.where(np.isfinite(array), np.abs(array), 0))


def is_round(values: Array) -> bool:
    """Whether all values are whole or have few bits, as masks, indices and exact data do."""
    some = sample(values)
    some = some[np.isfinite(some)]
    fraction = 16 * np.frexp(some)[0]
    return bool((fraction == np.rint(fraction)).all() or (some == np.rint(some)).all())
