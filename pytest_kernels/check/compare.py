"""`assert_close`, for plain tests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pytest_kernels.check.arrays import by_field, numeric
from pytest_kernels.check.formats import Array, format_of, is_integer
from pytest_kernels.check.intervals import Allowance, has_wrong
from pytest_kernels.check.magnitudes import magnitude_quantile
from pytest_kernels.check.mismatch import Comparison, require_match, tell_watchers
from pytest_kernels.check.tolerances import tolerance_of
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.spec import structs
from pytest_kernels.spec.op import Tolerance

# The ulps allowed when no keyword is given, keyed by the type's width in bits.
_DEFAULT_ULPS = {8: 0.5, 16: 2, 32: 8, 64: 8}


def assert_close(
    actual: ArrayLike,
    expected: ArrayLike | Mapping[str, ArrayLike],
    *,
    ulps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise a `mismatch` unless each element is within `atol + rtol·|expected|` plus `ulps`.

    Ulps are measured in `actual`'s type. With no keyword, a few ulps are allowed. Shapes must
    agree, and NaN and Inf must match. An integer may be off only by a whole `atol` that is given
    alone. Structs are compared field by field, and `atol` loosens their integers only if they hold
    no floats.
    """
    __tracebackhide__ = True
    tolerance = Tolerance(*(0 if value is None else value for value in (ulps, rtol, atol)))
    tolerance.validate()
    pairs = _fields(actual, expected)
    dtypes = {name: got.dtype for name, (got, _) in pairs.items()}
    is_given = not (ulps is rtol is atol is None)
    comparisons, are_exact = [], not is_given
    for name, (got, wanted) in pairs.items():
        if got.shape != wanted.shape and not (
            got.size == wanted.size and 0 in (got.ndim, wanted.ndim)
        ):
            raise KernelFault(
                "mismatch", f"mismatch: `{name}` has shape {got.shape}, expected {wanted.shape}"
            )
        wanted = wanted.reshape(got.shape)
        allowance: Allowance = tolerance_of(name, tolerance, dtypes) or Tolerance()
        if is_integer(got.dtype) and (ulps or rtol):
            # Such a call is written for floats, in a test that runs for integer dtypes too.
            allowance = Tolerance()
        if not is_given and has_wrong(got, wanted, allowance):
            are_exact = False
            allowance = allowance if is_integer(got.dtype) else _default_bound(got, wanted)
        comparisons.append(Comparison(name, got, wanted, allowance))
    (tell_watchers if are_exact else require_match)(comparisons)


def _fields(actual: Any, expected: Any) -> dict[str, tuple[Array, Array]]:
    """The actual and the expected values of each field, or of the one array."""
    if not structs.is_struct(getattr(actual, "dtype", None)):
        return {"actual": (numeric(actual, "`actual`"), numeric(expected, "`expected`"))}
    got = structs.split("actual", np.asarray(actual))
    wanted = dict(by_field(expected, "actual", actual.dtype, "expected"))
    for name in sorted(got.keys() - wanted.keys()):
        raise SpecError(f"`expected` gives nothing for `{name}`")
    return {
        name: (numeric(values, f"`{name}`"), numeric(wanted[name], f"`expected` for `{name}`"))
        for name, values in got.items()
    }


def _default_bound(actual: Array, expected: Array) -> Array:
    format = format_of(actual.dtype)
    magnitude = np.abs(expected.astype(np.float64))
    # An element that cancelled to nearly zero still has the rounding error of its larger terms, so
    # small elements get the allowance of the first quartile.
    spacing = format.ulp(np.fmax(magnitude, magnitude_quantile(magnitude, 0.25)))
    return np.asarray(_DEFAULT_ULPS[format.bits] * spacing)
