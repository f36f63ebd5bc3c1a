"""Finds errors that come from a number format: its precision, its rounding or its encoding."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pytest_kernels.check.formats import Array, DType, format_of, is_integer
from pytest_kernels.check.magnitudes import magnitude_quantile
from pytest_kernels.check.rounding_bias import directed_rounding
from pytest_kernels.spec.dtypes import numpy_dtype

_OTHER_ENCODING = {
    numpy_dtype(name, fnuz): numpy_dtype(name, not fnuz)
    for name in ("fp8", "bf8")
    for fnuz in (False, True)
}
# The share of the wrong elements that the other encoding must explain. Those near the ends of its
# range, which differs, may not fit.
_MOST = 0.9


def in_other_encoding(values: Array) -> Array | None:
    """What the same bytes mean in the other encoding of 8-bit floats, if that is their type."""
    other = _OTHER_ENCODING.get(values.dtype)
    return None if other is None else values.view(other).astype(np.float64)


def type_symptom(
    actual: Array, expected: Array, wrong: Array, misread: Callable[[], tuple[DType, Array] | None]
) -> str | None:
    """`misread` gives the 8-bit inputs' type, and the result if they are in the other encoding."""
    if is_integer(actual.dtype):
        return _wrong_encoding(actual, expected, wrong, misread())
    if has_only_fp32_accuracy(actual, expected, wrong):
        return (
            "the result is fp64, but has only the accuracy of fp32; look for a `float` variable, "
            "a constant such as 0.1f, or a function such as sqrtf"
        )
    if direction := directed_rounding(actual, expected):
        how = "truncated toward zero" if direction == "toward zero" else f"rounded {direction}"
        return f"the errors are biased: the result is {how}, not rounded to the nearest number"
    return _wrong_encoding(actual, expected, wrong, misread())


def has_only_fp32_accuracy(actual: Array, expected: Array, wrong: Array) -> bool:
    if not (actual.dtype == expected.dtype == np.float64 and wrong.any()):
        return False
    scale = np.abs(expected[wrong]) + magnitude_quantile(expected, 0.75)
    # One rounding to fp32 is 2⁻²⁴ at most, a long sum has many, and fp64's errors are far smaller.
    return bool(2.0**-34 < np.max(np.abs(actual[wrong] - expected[wrong]) / scale) < 2.0**-16)


def has_other_encoding(
    actual: Array, expected: Array, wrong: Array, misread: Callable[[], tuple[DType, Array] | None]
) -> bool:
    return bool(wrong.any() and _wrong_encoding(actual, expected, wrong, misread()))


def _wrong_encoding(
    actual: Array, expected: Array, wrong: Array, misread: tuple[DType, Array] | None
) -> str | None:
    got, recoded = actual.astype(np.float64), in_other_encoding(actual)
    unit = 0 if is_integer(actual.dtype) else format_of(actual.dtype).unit

    def fits(values: Array, guess: Array) -> bool:
        values, guess = values[wrong], guess[wrong]
        slack = max(2 * unit, 1e-4) * np.abs(guess)
        slack += min(max(2 * unit, 1e-4), 0.01) * magnitude_quantile(guess, 0.5)
        same = (np.abs(values - guess) <= slack) | (np.isnan(values) & np.isnan(guess))
        return bool(same.mean() >= _MOST)

    if recoded is not None and fits(recoded, expected):
        return f"the output's bytes are right {_mix_up(actual.dtype)}"
    if misread and not fits(got, expected):
        dtype, guess = misread
        if fits(got, guess):
            return f"the output is right if the 8-bit inputs are read {_mix_up(dtype)}"
        if recoded is not None and fits(recoded, guess):
            return f"the output is right if all 8-bit floats are read {_mix_up(dtype)}"
    return None


def _mix_up(dtype: DType) -> str:
    used, own = ("OCP", "FNUZ") if dtype.name.endswith("fnuz") else ("FNUZ", "OCP")
    return f"as {used}, but their encoding here is {own}; pk::fp8 and pk::bf8 follow the target"
