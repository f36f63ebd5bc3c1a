"""The error bound for an op that states none.

The order of the kernel's arithmetic is unknown, so the reference is probed as a black box. The
probes measure how much each element changes when the inputs change slightly, how many inputs it
depends on, and how much it changes when the reference runs in fp32.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.formats import FP32, FP64, Array, Format

# Runs the reference with some inputs replaced, and returns None if the reference fails.
Rerun = Callable[[Mapping[str, Array]], Array | None]

_NUDGE = 2.0**-40
_NUDGES_PER_INPUT = 3
# A slope this many times the data's scale is ignored as a discontinuity, such as a floor.
_JUMP = 2.0**20
_PROBED_ELEMENTS = 8
# A sum of N terms is allowed this many roundings times √N. A sequential sum needs 0.3 on average.
_SUMMATION = 8
# An output with this many elements or fewer is recomputed with other seeds to find its usual size.
_SAMPLES = 8
_QUANTILE_SAMPLE = 1 << 16
# The ulps that are always allowed, keyed by the output type's width in bits.
_ULPS = {8: 0.25, 16: 1.5, 32: 4, 64: 4}


def few_ulps(expected: Array, output: Format) -> Array:
    """The part of the bound that needs no probing, which is enough for most kernels."""
    return np.asarray(_ULPS[output.bits] * output.ulp(expected))


def magnitude_quantile(magnitude: Array, quantile: float) -> float:
    """A quantile of the finite, nonzero elements. A large array is sampled."""
    sample = magnitude.flat[:: 2 * (magnitude.size // _QUANTILE_SAMPLE) + 1]
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[int(quantile * (sample.size - 1))]) if sample.size else 0.0


@dataclass(frozen=True)
class Probe:
    """One output of a reference, as a function of its floating-point `inputs`."""

    rerun: Rerun
    inputs: Mapping[str, Array]
    expected: Array
    # Returns the reference's output for inputs drawn from another seed.
    redraw: Callable[[int], Array]

    def bound(self, output: Format, sources: Sequence[Format], largest_input: int) -> Array:
        rng = np.random.default_rng(0)
        working = FP64 if all(each.bits == 64 for each in (output, *sources)) else FP32
        magnitude = np.nan_to_num(np.abs(self.expected), posinf=0)
        sensitivity = self._sensitivity(rng, magnitude)
        own = magnitude + sensitivity
        # Cancellation inside the reference, as in 1 + erf(x), leaves an error that scales with a
        # typical output. That term is capped so that large elements cannot hide small ones' errors.
        usual = self._usual_size()
        terms = max(self._fan_in(rng), largest_input / max(magnitude.size, 1), 1)
        scale = own + np.minimum(usual, 2**14 * own)
        bound = few_ulps(self.expected, output) + working.tiny
        bound += _SUMMATION * math.sqrt(terms) * working.unit * scale
        if output.bits == 16:
            # The kernel may do its arithmetic in the 16-bit type itself.
            bound += 2 * output.unit * (sensitivity + np.minimum(usual, 2**4 * own))
        if working is FP32:
            single = {name: values.astype(np.float32) for name, values in self.inputs.items()}
            bound += 4 * self._movement(single)
        return np.asarray(bound)

    def _usual_size(self) -> float:
        draws = _SAMPLES // max(self.expected.size, 1)
        outputs = np.concatenate([self.expected, *map(self.redraw, range(draws))], axis=None)
        return magnitude_quantile(np.abs(outputs), 0.75)

    def _movement(self, replaced: Mapping[str, Array]) -> Array:
        moved = self.rerun(replaced)
        if moved is None:
            return np.zeros(self.expected.shape)
        return np.asarray(np.nan_to_num(np.abs(moved - self.expected), posinf=0))

    def _sensitivity(self, rng: np.random.Generator, magnitude: Array) -> Array:
        """How far each element moves for each unit of relative error in the inputs."""
        total = np.zeros(self.expected.shape)
        for name, values in self.inputs.items():
            steepest = _JUMP * (magnitude + magnitude_quantile(np.abs(values), 0.5))
            slope = np.zeros(self.expected.shape)
            for _ in range(_NUDGES_PER_INPUT):
                nudged = values * np.where(rng.random(values.shape) < 0.5, 1 - _NUDGE, 1 + _NUDGE)
                sample = self._movement({name: nudged}) / _NUDGE
                slope = np.maximum(slope, np.where(sample < steepest, sample, 0))
            total += slope
        return total

    def _fan_in(self, rng: np.random.Generator) -> float:
        """A generous estimate of how many input elements an output element depends on."""
        most = 0.0
        for name, values in self.inputs.items():
            if values.size and self.expected.size:
                changed = values.copy()
                changed.flat[rng.integers(values.size, size=_PROBED_ELEMENTS)] *= 1 + 2.0**-10
                most = max(most, float(np.mean(self._movement({name: changed}) > 0)) * values.size)
        return most
