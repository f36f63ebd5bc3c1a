"""Measures each element's error relative to its bound."""

from __future__ import annotations

import numpy as np

from pytest_kernels.check.formats import Array, is_integer
from pytest_kernels.check.intervals import Chunk, chunks, distance, integer_slack
from pytest_kernels.check.mismatch import Comparison
from pytest_kernels.spec.op import Tolerance


def excess(comparison: Comparison) -> Array:
    """Each element's error divided by its allowed error. Only wrong elements exceed 1."""
    actual, wrong = comparison.actual, comparison.wrong()
    if is_integer(actual.dtype) or not actual.size:
        slack = integer_slack(actual.dtype, comparison.allowance) if actual.size else 0
        within = distance(actual, comparison.expected).astype(np.float64) / slack if slack else 0
        return np.where(wrong, np.inf, within)
    with np.errstate(all="ignore"):
        parts = [_of(chunk) for chunk in chunks(actual, comparison.expected, comparison.allowance)]
    ratios = np.concatenate(parts).reshape(actual.shape)
    # A NaN or an overflow has no finite error, so its ratio is 0 if it is right and Inf if not.
    known = np.isfinite(ratios)
    right = np.where(known, np.minimum(ratios, 1), 0)
    return np.where(wrong, np.where(known, np.maximum(ratios, 1.001), np.inf), right)


def _of(chunk: Chunk) -> Array:
    ulp, allowance = chunk.format.ulp(chunk.expected), chunk.allowance
    if isinstance(allowance, Tolerance):
        slack = allowance.atol + allowance.rtol * np.abs(chunk.expected) + allowance.ulps * ulp
        allowed = np.maximum(slack, ulp / 2)
    else:
        allowed = allowance + ulp / 2
    return np.asarray(np.abs(chunk.actual - chunk.expected) / allowed)
