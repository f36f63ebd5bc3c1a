"""y = how many of the `n` elements of x fall in each of `bins` equal parts of [lo, hi)."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, is_integer, value_range
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.op import Feature, In, Op, Out

_USUAL_BINS = 256
# This is more bins than any block has threads, but few enough to fit in LDS.
_MANY_BINS = 1031
# The most bins that are a prime number and need no feature.
_PRIME_BINS = 251
_FEATURES = {
    "nan": Feature(True, "NaN is not counted"),
    "inf": Feature(True, "+Inf and -Inf are not counted"),
    "empty": suite.FEATURES["empty"],
    "outliers": Feature(True, "values below `lo` or above `hi` are not counted"),
    "upper_edge": Feature(True, "`hi` is counted, in the last bin, only if `inclusive` is true"),
    "hot": Feature(True, "one bin may take every element, and count past 16 bits"),
    "many_bins": Feature(True, f"there may be more than {_USUAL_BINS} bins"),
}


@dataclass(frozen=True)
class _Bins:
    dtype: DType
    count: int
    lo: float
    hi: float

    def position(self, x: Array) -> Array:
        """The distance of each value from `lo`, measured in bins."""
        return (x.astype(np.float64) - self.lo) * self.count / (self.hi - self.lo)

    def values(self, positions: Array) -> Array:
        """Values of the dtype near `positions`, except those whose bin depends on rounding."""
        wanted = self.lo + positions * (self.hi - self.lo) / self.count
        low, high = value_range(self.dtype)
        wanted = wanted[(low <= wanted) & (wanted <= high)]
        if is_integer(self.dtype):
            return np.asarray(np.floor(wanted).astype(self.dtype))
        x = wanted.astype(self.dtype)
        position, width = self.position(x), self.hi - self.lo
        distance = np.abs(position - np.rint(position))
        error = 16 * suite.working_format(self.dtype).unit * max(abs(self.lo), abs(self.hi))
        # If the range and the count are powers of two, every formula is exact on a bin's edge.
        exact = math.frexp(width)[0] == math.frexp(self.count)[0] == 0.5
        exact &= self.lo * self.count / width % 1 == 0
        clear = distance > error * self.count / width
        return np.asarray(x[clear | (position == 0) | (exact & (distance == 0))])

    def holds(self, x: Array) -> Array:
        return np.asarray((self.lo <= x.astype(np.float64)) & (x.astype(np.float64) < self.hi))

    def inside(self, rng: Generator) -> Array:
        """Values at the start, within and near the end of each bin, in order."""
        offsets = np.sort(rng.uniform(0.01, 0.99, (self.count, 4)))
        offsets[:, 0], offsets[:, -1] = 0, 0.99
        x = self.values((np.arange(self.count)[:, None] + offsets).reshape(-1))
        if not self.holds(x).any():
            raise SpecError(
                f"no {self.dtype} value lies between `lo` = {self.lo} and `hi` = {self.hi}"
            )
        return np.asarray(x[self.holds(x)])

    def outside(self) -> Array:
        """Values out of range. Near ones expose a truncating cast, and far ones a wrapped index."""
        far = np.array([0.5, 1.5, 7.5, 2**8 - 0.5, 2**16 - 0.5, 2**32 - 0.5])
        x = self.values(np.concatenate([-far, self.count + far, far + 1]))
        x = np.concatenate([x, np.array(value_range(self.dtype), self.dtype)])
        return np.asarray(x[~self.holds(x) & (x.astype(np.float64) != self.hi)])

    def upper_edge(self) -> Array:
        low, high = value_range(self.dtype)
        x = np.array([self.hi] if low <= self.hi <= high else []).astype(self.dtype)
        return np.asarray(x[x.astype(np.float64) == self.hi])

    def under_hi(self) -> Array:
        """The greatest value in range, whose position may round up to the number of bins."""
        low, high = value_range(self.dtype)
        x = np.array([min(self.hi, high)]).astype(self.dtype)
        if not is_integer(self.dtype):
            x = np.concatenate([x, np.nextafter(x, np.array([low], self.dtype))])
        return np.asarray(x[self.holds(x)][:1])


def _bins(dtype: str, target: Target, bins: int, lo: float, hi: float) -> _Bins:
    if not (isinstance(bins, int | np.integer) and bins > 0):
        raise SpecError(f"`bins` must be an integer, 1 or more, not {bins!r}")
    if not -math.inf < lo < hi < math.inf:
        raise SpecError(f"`lo` must be below `hi`, and both finite, not {lo} and {hi}")
    return _Bins(suite.stored(dtype, target), int(bins), lo, hi)


def _reference(x: Array, inclusive: bool, **axes: Any) -> Array:
    bins = call(_bins, axes, "histogram")
    counted = x[bins.holds(x) | (bool(inclusive) & (x == bins.hi))]
    index = np.minimum(bins.position(counted).astype(np.int64), bins.count - 1)
    return np.bincount(index, minlength=bins.count)


def _init(inputs: str, shape: tuple[int], rng: Generator, **axes: Any) -> Array:
    bins = call(_bins, axes, "histogram")
    inside = bins.inside(rng)
    x: Array = rng.choice(inside, shape)
    if inputs == "hot":
        return np.full(shape, inside[-1])
    if inputs == "runs":
        return np.sort(x)
    edges = {"outliers": bins.outside, "upper_edge": bins.upper_edge, "under_hi": bins.under_hi}
    if inputs in edges:
        others = edges[inputs]()
        return elementwise.strew(x, others) if others.size else x
    if inputs in suite.specials(bins.dtype):
        return elementwise.strew(x, elementwise.special_values(inputs, bins.dtype))
    if inputs == "random":
        return x
    return elementwise.init(inputs, axes["dtype"], axes["target"], shape, rng)


def _odd_widths(bins: _Bins, used: Collection[str]) -> Iterator[suite.Case]:
    """Cases with many bins whose width no float holds. A bin computed in 16 bits is then wrong."""
    if is_integer(bins.dtype):
        # With a prime count, no integer lies on an inner edge, or within fp32's error of one. That
        # is not known for a count that the spec fixes.
        is_clear = "bins" in used and bins.lo % 1 == 0
        widths = {_PRIME_BINS: 400, _MANY_BINS: 1500} if is_clear else {}
    else:
        widths = dict.fromkeys((_PRIME_BINS, _MANY_BINS) if "bins" in used else (bins.count,), 7)
    for count, width in widths.items():
        own = {"bins": count} if "bins" in used else {}
        yield {"n": min(8 * count + 3, suite.PAST_16_BITS), **own, "hi": bins.lo + width}


@suite.cases
def _cases(
    tier: str,
    target: Target,
    given: Collection[str],
    used: Collection[str] = (),
    dtype: str = "int32",
    tile: Any = None,
    block: Any = None,
    bins: int = _USUAL_BINS,
    lo: float = 0,
    hi: float | None = None,
    clamps: bool = False,
) -> Iterator[suite.Case]:
    span = suite.span(tile, block)
    usual = _bins(dtype, target, bins, lo, lo + bins if hi is None else hi)
    yield from elementwise.smoke_sizes(span)
    if not 1 < span - 1 < bins:
        # Some case must have fewer elements than bins.
        yield {"n": max(bins // 2, 2)}
    yield {"n": elementwise.long(span), "inputs": "runs"}
    yield {"n": elementwise.long(span), "inputs": "hot"}
    n = 2 * max(span, 32) + 7
    # Bytes fill all 256 bins, so they have outliers only if there are fewer bins.
    fewer = {"bins": 100} if "bins" in used else {}
    for inputs, values in (("outliers", usual.outside()), ("upper_edge", usual.upper_edge())):
        if values.size or fewer:
            yield {"n": n, "inputs": inputs, **({} if values.size else fewer)}
    for inputs in suite.specials(usual.dtype):
        yield {"n": n, "inputs": inputs}
    if "bins" in used:
        yield from ({"n": 8 * count + 3, "bins": count} for count in (1, 100, _MANY_BINS))
    ends = {"lo": 16, "hi": 80} if is_integer(usual.dtype) else {"lo": -3.0, "hi": 5.0}
    if ranged := {axis: end for axis, end in ends.items() if axis in used}:
        coarse = {"bins": 16} if "bins" in used else {}
        yield {"n": max(n, 1027), **coarse, **ranged}
        yield {"n": n, **coarse, **ranged, "inputs": "outliers"}
        if is_integer(usual.dtype) and "hi" in used:
            # With this `hi`, a bin's width is fractional and no integer lies on an inner edge.
            yield {"n": 1027, **coarse, **ranged, "hi": 91}
    if "hi" in used and "hi" not in given:
        yield from _odd_widths(usual, set(used) - set(given))
    if clamps and not is_integer(usual.dtype):
        # Subtracting this `lo` from the value under this `hi` rounds to the width of the range.
        ends = {"lo": -7.0, "hi": 1.0} if {"lo", "hi"} <= {*used} - {*given} else {}
        yield {"n": n, **ends, "inputs": "under_hi"}
    yield from elementwise.extended_sizes(tier, span, target)


def _needs(bins: int = _USUAL_BINS, **axes: Any) -> Iterator[str]:
    yield from suite.needs(_FEATURES, "n")(**axes)
    if bins > _USUAL_BINS:
        yield "many_bins"


histogram = Op(
    name="histogram",
    tensors={"x": In("n", init=_init), "y": Out("bins", dtype="y_dtype", init="zero")},
    reference=_reference,
    bound=lambda: 0.0,
    defaults={
        "dtype": "int32",
        "y_dtype": "uint32",
        "bins": _USUAL_BINS,
        "lo": 0,
        "hi": lambda lo, bins: lo + bins,
        "inclusive": False,
        "clamps": False,
        "inputs": "random",
    },
    cases=_cases,
    features=_FEATURES,
    needs=_needs,
)
