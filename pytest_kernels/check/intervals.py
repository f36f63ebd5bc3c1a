"""The interval in which each element of an output must lie."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, DType, Format, format_of, is_integer
from pytest_kernels.spec.op import Tolerance

# The number of elements compared at a time. It is small so that fp64 temporaries stay in cache.
_CHUNK = 1 << 15

# A tolerance, or the error allowed in each element before it is rounded to the output's type.
Allowance = Tolerance | Array


@dataclass(frozen=True)
class Chunk:
    """Consecutive elements of a floating-point output, flattened and converted to fp64."""

    start: int
    format: Format
    actual: Array
    expected: Array
    allowance: Allowance

    def interval(self) -> tuple[Array, Array]:
        format, expected, allowance = self.format, self.expected, self.allowance
        if not isinstance(allowance, Tolerance):
            return format.round(expected - allowance), format.round(expected + allowance)
        slack = allowance.atol + allowance.rtol * np.abs(expected)
        slack += allowance.ulps * format.ulp(expected)
        # The nearest number of the output's type always passes, because no kernel can do better.
        nearest = format.round(expected)
        return np.minimum(expected - slack, nearest), np.maximum(expected + slack, nearest)

    def wrong(self) -> Array:
        if not isinstance(self.allowance, Tolerance):
            # Rounding the limits is slow, and cannot move one past a number of the format.
            right = self._within(self.expected - self.allowance, self.expected + self.allowance)
            if right.all():
                return ~right
        low, high = self.interval()
        right = self._within(low, high)
        if not right.all():
            right |= self.actual == self.expected
            right |= np.isnan(self.actual) & np.isnan(self.expected)
            right |= self._overflowed(np.where(self.expected < 0, -low, high))
        wrong: Array = ~right
        return wrong

    def _within(self, low: Array, high: Array) -> Array:
        within: Array = np.isfinite(self.actual) & (low <= self.actual) & (self.actual <= high)
        return within

    def _overflowed(self, reach: Array) -> Array:
        """Mask the elements that may overflow the type, and hold what an overflow gives."""
        format, magnitude = self.format, np.abs(self.expected)
        beyond = (reach >= format.max + format.ulp(format.max)) | (magnitude == np.inf)
        # Inf never passes for an in-range result, so a kernel that should saturate is checked.
        beyond &= magnitude > format.max
        signed = self.actual * np.sign(self.expected)
        converted = signed == np.inf if format.has_inf else np.isnan(signed)
        if format.bits == 8:
            # Conversions to the 8-bit floats have a saturating mode, which is HIP's default.
            converted |= (signed == format.max) & (np.isfinite(magnitude) | (not format.has_inf))
        overflowed: Array = beyond & converted
        return overflowed


def chunks(actual: Array, expected: Array, allowance: Allowance) -> Iterator[Chunk]:
    format = format_of(actual.dtype)
    for start in range(0, actual.size, _CHUNK):
        part = allowance if isinstance(allowance, Tolerance) else _run(allowance, start)
        yield Chunk(start, format, _run(actual, start), _run(expected, start), part)


def _run(array: Array, start: int) -> Array:
    flat: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return np.asarray(flat[start : start + _CHUNK], np.float64)


def find_wrong(actual: Array, expected: Array, allowance: Allowance) -> Array:
    """The mask of wrong elements. All the arrays have one shape."""
    with np.errstate(all="ignore"):
        if is_integer(actual.dtype):
            mask = _unequal(actual, expected)
            if slack := integer_slack(actual.dtype, allowance):
                mask[mask] = ~(distance(actual[mask], expected[mask]) <= slack)
            return mask
        mask = np.empty(actual.size, bool)
        for chunk in chunks(actual, expected, allowance):
            mask[chunk.start : chunk.start + _CHUNK] = chunk.wrong()
        return mask.reshape(actual.shape)


def has_wrong(actual: Array, expected: Array, allowance: Allowance) -> bool:
    """Whether `find_wrong` would find any element. It stops at the first chunk that has one."""
    if is_integer(actual.dtype):
        return bool(find_wrong(actual, expected, allowance).any())
    with np.errstate(all="ignore"):
        return any(chunk.wrong().any() for chunk in chunks(actual, expected, allowance))


def integer_slack(dtype: DType, allowance: Allowance) -> int:
    """How far an integer may be off. Only a whole `atol` counts, and a bool is always exact."""
    if not isinstance(allowance, Tolerance) or dtype.kind == "b" or allowance.atol % 1:
        return 0
    return int(allowance.atol)


def distance(actual: Array, expected: Array) -> Array:
    """The absolute difference. A long double holds 64-bit integers exactly, and never wraps."""
    return np.asarray(np.abs(actual.astype(np.longdouble) - expected.astype(np.longdouble)))


def _unequal(actual: Array, expected: Array) -> Array:
    if is_integer(expected.dtype):
        return np.asarray(actual != expected)
    # Neighbouring 64-bit integers are equal as fp64, so they are also compared as integers.
    expected = expected.astype(np.float64)
    return np.asarray((actual != expected) | (actual != expected.astype(actual.dtype)))
