"""The `mismatch` finding: where the wrong elements lie, the worst one, and what would pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, DType, is_integer
from pytest_kernels.check.intervals import (
    Allowance,
    Chunk,
    chunks,
    distance,
    find_wrong,
    has_wrong,
    integer_slack,
)
from pytest_kernels.check.locations import describe
from pytest_kernels.check.picture import sketch
from pytest_kernels.check.symptoms import symptom
from pytest_kernels.check.type_symptoms import (
    has_only_fp32_accuracy,
    has_other_encoding,
    type_symptom,
)
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec.op import Tolerance

# For an error of more than this many ulps, the message suggests `atol` instead of `ulps`.
_FEW_ULPS = 100


@dataclass(frozen=True)
class Comparison:
    """One output, its expected values and the error allowed."""

    name: str
    actual: Array
    expected: Array
    allowance: Allowance
    axis_names: Sequence[str | None] | None = None
    tile: Sequence[int | None] | None = None
    # Gives the 8-bit inputs' type, and the expected values if they were in the other encoding.
    misread: Callable[[], tuple[DType, Array] | None] = field(default=lambda: None)
    # Explains the allowance, if it is tighter than usual.
    note: str | None = None

    def wrong(self) -> Array:
        return find_wrong(self.actual, self.expected, self.allowance)

    def has_wrong(self) -> bool:
        return has_wrong(self.actual, self.expected, self.allowance)


_WATCHERS: list[Callable[[Sequence[Comparison]], object]] = []


@contextlib.contextmanager
def watching(watcher: Callable[[Sequence[Comparison]], object]) -> Iterator[None]:
    """Call `watcher` with each comparison in this context.

    Watchers are global because `assert_close` does not know which test is running.
    """
    _WATCHERS.append(watcher)
    try:
        yield
    finally:
        _WATCHERS.remove(watcher)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Hide comparisons of values that did not come from the kernel."""
    watchers = _WATCHERS.copy()
    _WATCHERS.clear()
    try:
        yield
    finally:
        _WATCHERS[:] = watchers


def tell_watchers(comparisons: Sequence[Comparison]) -> None:
    for watcher in _WATCHERS:
        watcher(comparisons)


def require_match(comparisons: Sequence[Comparison]) -> None:
    """Raise one `mismatch` that covers every wrong output."""
    __tracebackhide__ = True
    tell_watchers(comparisons)
    with np.errstate(all="ignore"):
        parts = [_report(each, mask) for each in comparisons if (mask := each.wrong()).any()]
        if parts:
            raise KernelFault("mismatch", "\n".join([*parts, f"  {_advice(comparisons)}"]))


def _report(comparison: Comparison, mask: Array) -> str:
    name = comparison.name
    worst = _worst_integer if is_integer(comparison.actual.dtype) else _worst_float
    position, values = worst(comparison, mask.reshape(-1))
    index = ", ".join(map(str, np.unravel_index(position, mask.shape or 1)))
    lines = [
        f"mismatch in `{name}`: {describe(mask, comparison.axis_names, comparison.tile)}",
        f"  worst  {name}[{index}] = {values}",
    ]
    arrays = comparison.actual, comparison.expected, mask
    if pattern := type_symptom(*arrays, comparison.misread) or symptom(*arrays):
        lines.append(f"  {pattern}")
    if comparison.note:
        lines.append(f"  {comparison.note}")
    return "\n".join([*lines, *sketch(name, mask)])


def _worst_integer(comparison: Comparison, mask: Array) -> tuple[int, str]:
    actual, expected = comparison.actual.reshape(-1), comparison.expected.reshape(-1)
    position = int(np.flatnonzero(mask)[distance(actual[mask], expected[mask]).argmax()])
    slack = integer_slack(actual.dtype, comparison.allowance)
    limit = f", allowed ±{slack}" if slack else ""
    return position, f"{actual[position]}, expected {expected[position]}{limit}"


def _worst_float(comparison: Comparison, mask: Array) -> tuple[int, str]:
    candidates = (
        _worst_in(chunk, wrong)
        for chunk in chunks(comparison.actual, comparison.expected, comparison.allowance)
        if (wrong := mask[chunk.start : chunk.start + chunk.actual.size]).any()
    )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _worst_in(chunk: Chunk, wrong: Array) -> tuple[float, int, str]:
    """Find the wrong element whose error is largest relative to its allowed error."""
    low, high = chunk.interval()
    allowed = np.maximum(high - chunk.expected, chunk.expected - low)
    scale = np.maximum(allowed, chunk.format.ulp(chunk.expected))
    excess = np.nan_to_num(np.abs(chunk.actual - chunk.expected) / scale, nan=np.inf)
    at = int(np.where(wrong, excess, -1).argmax())
    actual, expected = _format_pair(chunk.actual[at], chunk.expected[at])
    limit = f", allowed ±{allowed[at]:.2g}" if np.isfinite(allowed[at]) else ""
    return excess[at], chunk.start + at, f"{actual}, expected {expected}{limit}"


def _format_pair(actual: Any, expected: Any) -> tuple[str, str]:
    """Format both numbers with enough digits to show how much they differ."""
    shared = np.log10(np.abs(expected / (actual - expected)))
    digits = int(np.clip(np.nan_to_num(shared) + 3, 4, 17))
    return repr(float(f"{actual:.{digits}g}")), repr(float(f"{expected:.{digits}g}"))


def _advice(comparisons: Sequence[Comparison]) -> str:
    floats = [each for each in comparisons if not is_integer(each.actual.dtype)]
    integers = [each for each in comparisons if is_integer(each.actual.dtype)]
    if wrong := [each for each in integers if each.has_wrong()]:
        return _integer_advice(wrong, is_alone=len(comparisons) == 1)
    if any(has_only_fp32_accuracy(each.actual, each.expected, each.wrong()) for each in floats):
        return "no tolerance= is suggested, because it would hide the lost precision"
    if any(
        has_other_encoding(each.actual, each.expected, each.wrong(), each.misread)
        for each in floats
    ):
        return "no tolerance= is suggested, because it would hide the wrong encoding"
    ulps, atol = np.max([_errors(each) for each in floats], axis=0)
    choices = [("ulps", ulps), ("atol", atol)] if ulps <= _FEW_ULPS else [("atol", atol)]
    for keyword, error in choices:
        amount = _round_up(error)
        tolerance = Tolerance(**{keyword: amount})
        if not any(replace(each, allowance=tolerance).has_wrong() for each in floats):
            written = f"Tolerance({keyword}={amount:g})"
            if any(integer_slack(each.actual.dtype, each.allowance) for each in integers):
                return f"would pass with {_entries(floats, written)} in `tolerance`"
            return f"would pass with tolerance={written}"
    return "no tolerance= would pass: NaN and Inf must match"


def _integer_advice(wrong: Sequence[Comparison], is_alone: bool) -> str:
    """Suggest a tolerance only for a difference of one, which another rounding can explain."""
    largest = max(distance(each.actual, each.expected).max() for each in wrong)
    if largest != 1 or any(each.actual.dtype.kind == "b" for each in wrong):
        if any(integer_slack(each.actual.dtype, each.allowance) for each in wrong):
            return f"the largest difference is {largest:.0f}"
        return "integers compare exactly; if several answers are right, give the op a `check`"
    one = "Tolerance(atol=1)"
    written = one if is_alone else f"{{{_entries(wrong, one)}}}"
    return f"integers compare exactly; if either rounding is right, write tolerance={written}"


def _entries(comparisons: Sequence[Comparison], tolerance: str) -> str:
    return ", ".join(f'"{each.name}": {tolerance}' for each in comparisons)


def _errors(comparison: Comparison) -> Array:
    """The largest finite error, in ulps and absolute, among elements not correctly rounded."""
    largest = np.zeros(2)
    for chunk in chunks(comparison.actual, comparison.expected, Tolerance()):
        error = np.abs(chunk.actual - chunk.expected)
        counted = chunk.wrong() & np.isfinite(error)
        errors = np.stack([error / chunk.format.ulp(chunk.expected), error])
        largest = np.maximum(largest, errors.max(axis=1, initial=0, where=counted))
    return largest


def _round_up(value: float) -> float:
    """Round up to two significant digits."""
    return float(Context(2, ROUND_CEILING).create_decimal(value))
