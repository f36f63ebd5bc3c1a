"""`assert_close`, for plain tests."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pytest_kernels.check.arrays import numeric
from pytest_kernels.check.default_bound import magnitude_quantile
from pytest_kernels.check.formats import Array, format_of, is_integer
from pytest_kernels.check.intervals import Allowance, find_wrong
from pytest_kernels.check.mismatch import Comparison, require_match, tell_watchers
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec.op import Tolerance

# The ulps allowed when no keyword is given, keyed by the type's width in bits.
_DEFAULT_ULPS = {8: 0.5, 16: 2, 32: 8, 64: 8}


def assert_close(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    ulps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise a `mismatch` unless each element is within `atol + rtol·|expected|` plus `ulps`.

    Ulps are measured in `actual`'s type. With no keyword, a few ulps are allowed. Shapes must
    agree, integers are compared exactly, and NaN and Inf must match.
    """
    __tracebackhide__ = True
    tolerance = Tolerance(*(0 if value is None else value for value in (ulps, rtol, atol)))
    tolerance.validate()
    got, wanted = numeric(actual, "`actual`"), numeric(expected, "`expected`")
    if got.shape != wanted.shape and not (got.size == wanted.size and 0 in (got.ndim, wanted.ndim)):
        raise KernelFault(
            "mismatch", f"mismatch: `actual` has shape {got.shape}, expected {wanted.shape}"
        )
    wanted = wanted.reshape(got.shape)
    allowance: Allowance = tolerance
    if ulps is rtol is atol is None and not is_integer(got.dtype):
        if not find_wrong(got, wanted, tolerance).any():
            tell_watchers([Comparison("actual", got, wanted, tolerance)])
            return
        allowance = _default_bound(got, wanted)
    require_match([Comparison("actual", got, wanted, allowance)])


def _default_bound(actual: Array, expected: Array) -> Array:
    format = format_of(actual.dtype)
    magnitude = np.abs(expected.astype(np.float64))
    # An element that cancelled to nearly zero still has the rounding error of its larger terms, so
    # small elements get the allowance of the first quartile.
    spacing = format.ulp(np.fmax(magnitude, magnitude_quantile(magnitude, 0.25)))
    return np.asarray(_DEFAULT_ULPS[format.bits] * spacing)
