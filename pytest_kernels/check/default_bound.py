"""The error bound for an op that states none.

A kernel is right if it is as accurate as a stable algorithm in its working precision. How accurate
that is depends on each element's conditioning, which is measured by rerunning the reference. The
reruns stop as soon as the output passes, and most outputs pass without any.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.conditioning import Conditioning
from pytest_kernels.check.formats import FP32, FP64, Array, DType, Format, format_of
from pytest_kernels.check.intervals import find_wrong, has_wrong
from pytest_kernels.check.magnitudes import finite_magnitude, magnitude_quantile, sample
from pytest_kernels.check.reference import Reference
from pytest_kernels.check.rounding_bias import MARGIN, directed_rounding

# The ulps that are always allowed, keyed by the output type's width in bits.
_ULPS = {8: 0.25, 16: 1.5, 32: 4, 64: 4}
# The roundings allowed to a formula and its fast intrinsics.
_FORMULA = 8
# A sum of N terms is allowed this many more, times √N. A sequential sum needs 0.3 on average.
_SUMMATION = 3
# The roundings allowed to each value that a formula computes from integers and constants.
_INTERMEDIATE = 5
# The roundings allowed to arithmetic in a 16-bit type.
_NARROW_FORMULA = 2
# The errors of more terms than this average out in 16 bits, unless the sum is kept in 16 bits too.
_FEW_TERMS = 32
# The most roundings that a nearly stable formula may be off by, keyed by its type's width in bits.
_NEARLY_STABLE = {16: 16, 32: 256}
# A kernel may be this many times less accurate than the reference's formula in the same type.
_FORMULA_MARGIN = 1.5
# The same for the root mean square of the errors, which varies less than their maximum.
_AVERAGE_MARGIN = 1.25
# The error that the fp64 reference may have itself, relative to a typical element.
_REFERENCE_ERROR = 2.0**-46
# A sample misses the slope of a - b half the time, so one element in millions needs this many.
_SLOPE_SAMPLES = 24
_JUMP_SAMPLES = 8
# Zeros are judged for every spec, and are seldom nearly right, so they get only this many bounds.
_ZEROS_SAMPLES = 4
# The distinct values that an output needs before their average error says anything.
_MANY_VALUES = 256
_PIECE = 1 << 16


@dataclass(frozen=True)
class Bound:
    # The error allowed in each element, before it was rounded to its type.
    allowed: Array
    # Why that is less than an element alone would be allowed.
    note: str | None = None


def default_bound(
    actual: Array, reference: Reference, amplification: float = 8, on_average: bool = True
) -> Bound:
    """`amplification` is the most that the problem may magnify the errors of 16-bit arithmetic.

    `on_average` also limits the root mean square of a 16-bit output's errors.
    """
    with np.errstate(all="ignore"):
        format = format_of(actual.dtype)
        if directed_rounding(actual, reference.expected):
            return Bound(np.asarray(MARGIN * format.ulp(reference.expected)))
        bound = _in_ulps(_ULPS[format.bits], format, reference.expected)
        if not has_wrong(actual, reference.expected, bound):
            return Bound(bound)
        bound = bound.astype(np.float64, copy=False)
        search = _Search(actual, reference, bound, amplification)
        reference.require_repeatable()
        search.run()
        tighter = search.limit_average() if on_average else None
        reference.require_repeatable()
        return tighter or Bound(bound)


def _in_ulps(count: float, format: Format, expected: Array) -> Array:
    """A large result takes no temporaries, and is in fp32 where that holds it exactly."""
    if expected.size <= _PIECE:
        return np.asarray(count * format.ulp(expected))
    bound = np.empty(expected.size, np.float64 if format.bits == 64 else np.float32)
    flat = expected.reshape(-1)
    for start in range(0, flat.size, _PIECE):
        bound[start : start + _PIECE] = count * format.ulp(flat[start : start + _PIECE])
    return bound.reshape(expected.shape)


class _Search:
    """Widens `bound` in place, until `actual` passes or nothing more can explain its errors."""

    def __init__(
        self, actual: Array, reference: Reference, bound: Array, amplification: float
    ) -> None:
        self._amplification = amplification
        self._actual, self._reference, self._bound = actual, reference, bound
        self._output = format_of(actual.dtype)
        formats = (self._output, *reference.floats.values())
        self._working = FP64 if all(each.bits == 64 for each in formats) else FP32
        self._is_all_narrow = self._output.bits == 16 and all(each.bits <= 16 for each in formats)
        self._cancels: Array | bool = False
        self.wrong = self._count_wrong()

    def run(self) -> None:
        slopes = self._slopes()
        if not self._actual.any():
            self._widen(itertools.islice(slopes, _ZEROS_SAMPLES))
            if (self._reference.magnitude > self._reference.typical / 4 + 16 * self._bound).any():
                return
        self._widen(slopes)
        self._widen(self._cancellation())
        self._widen(self._jumps())
        self._widen(self._own_formula())
        if self._is_all_narrow:
            self._widen(self._narrow_jumps())

    def limit_average(self) -> Bound | None:
        """A tighter bound if a 16-bit output passes only because each element gets the worst case.

        Few elements have all their roundings go one way. Errors that are that large throughout come
        from a wrong constant or from many more roundings.
        """
        if self.wrong or self._output.bits != 16 or not self._actual.any():
            return None
        if np.unique(sample(self._reference.expected)).size < _MANY_VALUES:
            return None
        error = self._reference.distance(self._actual.astype(np.float64))
        for _ in itertools.chain([None], self._slopes()):
            if (average := self._average(error)) <= 1:
                return None
        if self._actual.dtype in self._formula_dtypes():
            own = self._average(self._formula_error(self._actual.dtype))
            if average <= _AVERAGE_MARGIN * own:
                return None
        spacing = self._output.ulp(self._reference.expected)
        tighter = np.maximum(self._one_rounding() - spacing / 2, 0)
        return Bound(
            np.where(error > self._roundings() + spacing / 2, self._bound, tighter),
            "each error alone could come from rounding, but their root mean square is "
            f"{average:.2f} times the limit; look for a wrong constant or a 16-bit accumulator",
        )

    def _average(self, error: Array) -> float:
        """The root mean square, in roundings. A jump counts only as the largest rounding error."""
        ratios = np.minimum(error, self._roundings()) / self._one_rounding()
        ratios = ratios[self._reference.magnitude > 0]
        return float(np.sqrt(np.mean(ratios**2))) if ratios.size else 0

    def _one_rounding(self) -> Array:
        """The effect of one 16-bit rounding of each element's scale, and of all those in fp32."""
        scale = np.maximum(self._reference.magnitude, self._narrow_slope())
        scale = scale + max(self._reference.typical, self._output.tiny)
        return np.asarray(self._output.unit * scale + self._working_roundings())

    def _widen(self, bounds: Iterable[Array]) -> None:
        idle = 0
        for bound in bounds if self.wrong else ():
            np.fmax(self._bound, bound, out=self._bound)
            before, self.wrong = self.wrong, self._count_wrong()
            # Each sample clears a good share of the elements that earlier ones missed by chance.
            idle = idle + 1 if self.wrong > before * 7 / 8 else 0
            if not self.wrong or (idle >= 5 and self.wrong > 16):
                return

    def _count_wrong(self) -> int:
        return int(find_wrong(self._actual, self._reference.expected, self._bound).sum())

    @functools.cached_property
    def _conditioning(self) -> Conditioning:
        return Conditioning(self._reference)

    def _slopes(self) -> Iterator[Array]:
        conditioning = self._conditioning
        yield self._roundings()
        conditioning.sample_inputs()
        yield self._roundings()
        conditioning.count_terms()
        for _ in range(_SLOPE_SAMPLES):
            conditioning.sample_intermediates()
            conditioning.sample_inputs()
            yield self._roundings()

    def _cancellation(self) -> Iterator[Array]:
        self._cancels = self._conditioning.cancels_inside()
        yield self._roundings()

    def _jumps(self) -> Iterator[Array]:
        """Lets an element that is within rounding of a discontinuity fall on either side."""
        reference, conditioning = self._reference, self._conditioning
        step = (16 + 2 * np.sqrt(np.max(conditioning.terms))) * self._working.unit
        # A reference that converts its inputs to fp32 has hidden its slopes from smaller steps.
        is_flat = conditioning.to_inputs == 0
        for pair in itertools.islice(conditioning.neighbours(step), _JUMP_SAMPLES):
            up, down = map(reference.distance, pair)
            slope = is_flat * (np.minimum(up, down) / step - conditioning.to_intermediates)
            np.maximum(conditioning.to_inputs, slope, out=conditioning.to_inputs)
            jump = np.maximum(up, down)
            yield np.maximum(self._roundings(), 1.5 * jump * (jump > 4 * self._linear(step)))

    def _narrow_jumps(self) -> Iterator[Array]:
        """The same for 16-bit arithmetic, whose reach is such that the value itself must match."""
        reference, step = self._reference, _NARROW_FORMULA * self._output.unit
        error = finite_magnitude(self._actual.astype(np.float64) - reference.expected)
        if self._condition() > self._amplification:
            return
        for pair in itertools.islice(self._conditioning.neighbours(step), _JUMP_SAMPLES):
            matches = np.zeros(error.shape, bool)
            for moved in pair:
                slack = self._bound + 4 * step * np.abs(moved)
                jumped = reference.distance(moved) > 1.5 * self._linear(step)
                matches |= jumped & (np.abs(self._actual.astype(np.float64) - moved) <= slack)
            yield error * matches

    def _own_formula(self) -> Iterator[Array]:
        """Lets a kernel be as inaccurate as the reference's formula, if that is nearly stable.

        A polynomial, for one, has terms that are larger than both its value and its slope.
        """
        reference = self._reference
        for dtype in self._formula_dtypes():
            format = format_of(dtype)
            # Half an ulp is the final rounding, which the bound leaves out.
            error = self._formula_error(dtype) - format.ulp(reference.expected) / 2
            most = (
                _NEARLY_STABLE[format.bits]
                * format.unit
                * (reference.magnitude + self._floor(2**4))
            )
            is_stable = (error <= np.maximum(most, self._bound)).all()
            if is_stable and self.wrong <= 16 + 2 * np.count_nonzero(error > self._bound):
                yield _FORMULA_MARGIN * np.minimum(np.max(error / self._bound) * self._bound, most)

    def _formula_dtypes(self) -> list[DType]:
        """The types in which a kernel may evaluate the reference's formula."""
        dtypes: list[DType] = [np.dtype(np.float32)] if self._working is FP32 else []
        if self._is_all_narrow and np.max(self._conditioning.terms) <= _FEW_TERMS:
            dtypes.append(self._actual.dtype)
        return dtypes

    def _formula_error(self, dtype: DType) -> Array:
        reference = self._reference
        inputs = {name: reference.tensors[name].astype(dtype) for name in reference.floats}
        return reference.movement(inputs)

    def _linear(self, step: float) -> Array:
        """About how far an element moves, without a discontinuity, if its inputs move by `step`."""
        slope = self._conditioning.to_inputs + self._conditioning.to_intermediates
        return np.asarray(step * (slope + self._reference.magnitude))

    def _roundings(self) -> Array:
        """The bound that the slopes which are known so far justify."""
        bound = self._working_roundings()
        bound += _ULPS[self._output.bits] * self._output.ulp(self._reference.expected)
        if self._output.bits == 16:
            scale = self._narrow_slope() + self._floor(2**4)
            bound += _NARROW_FORMULA * self._output.unit * scale
        return bound

    def _narrow_slope(self) -> Array:
        """The part of each slope that may magnify the errors of 16-bit arithmetic."""
        share = self._amplification / max(self._condition(), self._amplification)
        share /= 1 if np.min(self._conditioning.terms) <= _FEW_TERMS else 2
        return share * self._conditioning.to_inputs

    def _working_roundings(self) -> Array:
        """The part of the bound that covers arithmetic in the working precision."""
        reference, conditioning, unit = self._reference, self._conditioning, self._working.unit
        magnitude, slope = reference.magnitude, conditioning.to_inputs
        error = unit * self._count_roundings()
        # Inputs are exact, so a stable kernel solves even an ill-conditioned problem to a few bits.
        # The exception is an output that cancels to nothing, where every kernel gives only noise.
        least, most = 4 * unit * slope, (magnitude + reference.typical) / 16
        most = np.where(least < reference.typical, np.maximum(least, most), np.inf)
        bound = np.minimum(error * slope, most)
        bound += error * (magnitude + self._floor(2**14))
        # A long sum of one sign absorbs its smallest terms, an error that grows with N itself.
        bound += unit * conditioning.terms / 16 * magnitude
        bound += _INTERMEDIATE * unit * conditioning.to_intermediates
        bound += _REFERENCE_ERROR * reference.typical * (magnitude == 0)
        return np.asarray(bound + self._working.tiny)

    def _count_roundings(self) -> Array:
        terms = self._conditioning.terms
        roundings = _FORMULA + _SUMMATION * np.sqrt(terms)
        # The errors of a sum of equal terms all have one sign, so they grow in proportion to N.
        return np.asarray(np.maximum(roundings, terms / 4) if self._has_equal_terms else roundings)

    @functools.cached_property
    def _has_equal_terms(self) -> bool:
        inputs = [self._reference.tensors[name] for name in self._reference.floats]
        largest = max((each.size for each in inputs), default=0)
        distinct = [np.unique(sample(each)).size for each in inputs if each.size == largest]
        return bool(distinct) and max(distinct) <= 2

    def _floor(self, cap: float) -> Array:
        """A typical element's size, whose rounding errors a formula such as 1 + erf(x) leaves.

        It is capped so that large elements cannot hide the errors of small ones.
        """
        own = self._reference.magnitude + self._conditioning.to_inputs
        typical = self._reference.typical
        # What cancelled to leave a far smaller element may have been larger than a typical one.
        is_tail = self._cancels & (self._reference.magnitude < typical / 64)
        return np.where(is_tail, 4 * typical, np.minimum(typical, cap * own))

    def _condition(self) -> float:
        """How many times a typical element amplifies a relative error in the inputs."""
        slope, typical = self._conditioning.to_inputs, self._reference.typical
        return magnitude_quantile(slope, 0.75) / typical if typical else 0
