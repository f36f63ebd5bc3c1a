"""Measures how each element of a reference's output responds to small changes of the inputs."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.check.intermediates import Nudge, perturbing
from pytest_kernels.check.magnitudes import is_round, magnitude_quantile
from pytest_kernels.check.reference import Reference

# The relative change that measures a slope. With a smaller one, the rounding errors of an unstable
# fp64 formula would count as slope. A larger one would cross more discontinuities.
_STEP = 2.0**-32
# A slope this many times the data's scale is a discontinuity, such as a floor.
_JUMP = 2.0**20
_CHANGED_ELEMENTS = 8
_FAN_IN_RUNS = 3


class Conditioning:
    """The slopes are per unit of relative error. Each sample can only raise them."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._rng = np.random.default_rng(0)
        self.to_inputs = np.zeros(reference.expected.shape)
        self.to_intermediates = np.zeros(reference.expected.shape)
        largest = max((values.size for values in reference.tensors.values()), default=0)
        # The number of terms in each element, until `count_terms` has measured it.
        self.terms: Array | float = max(largest / max(reference.expected.size, 1), 1)

    def sample_inputs(self) -> None:
        """Nudge one input at a time, so that a mask or an index cannot spoil the others' slopes."""
        reference, total = self._reference, np.zeros(self.to_inputs.shape)
        for name in reference.floats:
            moved = reference.rerun({name: self._random(_STEP)(reference.widened(name))})
            total += self._slope(moved, magnitude_quantile(reference.tensors[name], 0.5))
        np.maximum(self.to_inputs, total, out=self.to_inputs)

    def sample_intermediates(self) -> None:
        reference, nudge = self._reference, self._random(_STEP)
        scalars = {
            name: float(nudge(np.array(value)))
            for name, value in reference.scalars.items()
            if not is_round(np.array(value))
        }
        # An angle can be millions of times larger than its cosine, so a slope may be steeper here.
        slope = self._slope(self._rerun_inside(scalars, nudge), 8 * reference.typical)
        np.maximum(self.to_intermediates, slope, out=self.to_intermediates)

    def count_terms(self) -> None:
        """Estimate how many input elements each output depends on, from how many outputs move."""
        reference = self._reference
        for name in reference.floats:
            size = reference.tensors[name].size
            if size <= np.min(self.terms):
                continue
            hits = np.zeros(reference.expected.shape, np.int8)
            for _ in range(_FAN_IN_RUNS):
                changed = reference.widened(name)
                changed.flat[self._rng.integers(size, size=_CHANGED_ELEMENTS)] *= 1 + 2.0**-10
                hits += reference.movement({name: changed}) > 0
            share = min(float(hits.mean()) / _FAN_IN_RUNS, 1 - np.exp(-_CHANGED_ELEMENTS))
            self.terms = np.maximum(self.terms, size * -np.log1p(-share) / _CHANGED_ELEMENTS)
            # An output that every run moves, such as a crowded bin, has far more than the average.
            if (hits == _FAN_IN_RUNS).any():
                self.terms = np.maximum(self.terms, (hits == _FAN_IN_RUNS) * size / 2)

    def cancels_inside(self) -> Array:
        """Mask the elements that the reference's own formula gets by cancellation, as in 1 + erf.

        Those move in steps, so their slope over a tiny change differs from that over a large one.
        """
        fine, coarse = (
            np.log(self._scaled(1 + step) / self._reference.expected) / step
            for step in (2.0**-47, 2.0**-4)
        )
        agree = np.abs(fine - coarse) <= (1 + np.abs(fine)) / 4
        return np.asarray(~agree & (self._reference.magnitude > 0))

    def neighbours(self, step: float) -> Iterator[tuple[Array, Array]]:
        """Endless pairs of results, for inputs that are off by `step` in opposite directions.

        A kernel can compare its inputs exactly, so ties between them stay ties, and an element that
        lies exactly on a discontinuity keeps its value.
        """
        reference = self._reference
        names = [name for name, values in reference.tensors.items() if name in reference.floats]
        names = [name for name in names if not is_round(reference.tensors[name])]
        # The first pair scales all values alike, which moves a sum of one sign furthest.
        key = 0
        while True:
            results = []
            for nudge in (_by_value(key, step), _by_value(key, -step)):
                inputs = {name: nudge(reference.widened(name)) for name in names}
                moved = self._rerun_inside(inputs, nudge)
                moved = reference.expected if moved is None else moved
                results.append(np.where(self._on_an_edge, reference.expected, moved))
            yield results[0], results[1]
            key = int(self._rng.integers(2**62)) * 4 + 1

    @functools.cached_property
    def _on_an_edge(self) -> Array:
        reference = self._reference
        least = _JUMP * _STEP * (reference.magnitude + reference.typical)
        up, down = (reference.distance(self._scaled(1 + step)) for step in (_STEP, -_STEP))
        # A tie that scales with the inputs, as in 127·x / max(x), is one of rounded quotients.
        double, half, own = self._scaled(2), self._scaled(0.5), reference.expected
        scales = np.isclose(double / own, own / half, rtol=_STEP, atol=0)
        return np.asarray((np.maximum(up, down) > least) & ~(scales & (double != 0)))

    def _scaled(self, factor: float) -> Array:
        """The result when every input that can be scaled is."""
        reference = self._reference
        names = [name for name in reference.floats if not is_round(reference.tensors[name])]
        moved = reference.rerun({name: reference.widened(name) * factor for name in names})
        return reference.expected if moved is None else moved

    def _rerun_inside(
        self, replaced: dict[str, Array] | dict[str, float], nudge: Nudge
    ) -> Array | None:
        reference = self._reference
        with perturbing(reference.namespace, nudge) as index:
            integers = {
                name: reference.widened(name).view(index)
                for name, values in reference.tensors.items()
                if values.dtype.kind in "iu"
            }
            return reference.rerun({**integers, **replaced})

    def _slope(self, moved: Array | None, scale: float) -> Array:
        slope = self._reference.distance(moved) / _STEP
        return np.where(slope < _JUMP * (self._reference.magnitude + scale), slope, 0)

    def _random(self, step: float) -> Nudge:
        def nudge(values: Array) -> Array:
            up = self._rng.integers(2, size=values.shape, dtype=bool)
            return np.asarray(values * np.where(up, 1 + step, 1 - step))

        return nudge


def _by_value(key: int, step: float) -> Nudge:
    """A nudge whose direction is a hash of each magnitude, so that equal values stay equal."""

    def nudge(values: Array) -> Array:
        bits = np.abs(values).astype(np.float64, copy=False).view(np.uint64)
        return np.asarray(values * np.where(bits * np.uint64(key) >> 63, 1 - step, 1 + step))

    return nudge
