"""The error bound and the hard inputs that sums and prefix sums share."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, Format, format_of, is_integer, value_range
from pytest_kernels.check.input_patterns import Pattern, Shape, generate
from pytest_kernels.ops import suite

ZERO_MEAN = ("random", "normal", "uniform", "nan", "inf")


def default_accumulator(dtype: str, y_dtype: str) -> str:
    return "fp64" if "fp64" in (dtype, y_dtype) else "fp32"


def error(x: Array, terms: Any, magnitudes: Array, partial: Array, axes: Mapping[str, Any]) -> Any:
    """The error bound for sums of `terms` elements of `x`, added in any order.

    `magnitudes` is the sum of their absolute values. No stored partial sum exceeds `partial`.
    """
    whole = np.array_equal(x, np.rint(x))

    def unless_exact(error: Array, largest: Array, format: Format) -> Array:
        return np.where(whole & (largest <= 2**format.precision), 0, error)

    output, accumulator = (
        format_of(suite.type_of(axes, "y_dtype")),
        suite.type_of(axes, "acc_dtype"),
    )
    stored = unless_exact(axes["roundings"] * output.ulp(partial) / 2, partial, output)
    if is_integer(accumulator):
        return stored
    working = format_of(accumulator)
    zero_mean = axes["inputs"] in ZERO_MEAN and x.dtype.kind == "f"
    roundings = suite.summation_error(terms, zero_mean)
    summed = roundings * working.unit * magnitudes + terms * working.tiny
    return stored + unless_exact(summed, magnitudes, working)


def inputs(axes: Mapping[str, Any]) -> dict[str, Pattern]:
    """Hard inputs whose partial sums, in any order, fit the output and the accumulator."""
    output, accumulator = suite.type_of(axes, "y_dtype"), suite.type_of(axes, "acc_dtype")
    limits = [output] if is_integer(output) else [output, accumulator]
    room = min(int(value_range(dtype)[1]) for dtype in limits)
    return {
        "large": functools.partial(_large, room),
        "cancelling": functools.partial(_cancelling, room),
    }


def _large(room: int, rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows of one sign, whose sums come close to `room` if the dtype allows."""
    lowest, highest = value_range(dtype)
    reach = max(min(int(highest), room // shape[-1]), 1)
    signs = np.resize([-1, 1] if lowest < 0 else [1], (*shape[:-1], 1))
    if is_integer(dtype):
        sizes = rng.integers(reach // 4, reach, shape, dtype, endpoint=True)
        return np.asarray(sizes * signs.astype(dtype))
    return np.asarray(rng.uniform(0.25, 1, shape) * float(reach) * signs)


def _cancelling(room: int, rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Whole numbers whose sum rises and then cancels, which exposes a narrow partial sum."""
    x = generate("integers", rng, shape, dtype).astype(np.float64)
    half = (shape[-1] - 1) // 2
    reach = max(min(1000, int(value_range(dtype)[1]), room // shape[-1]), 1)
    up = rng.integers(reach // 4, reach, (*shape[:-1], half), endpoint=True)
    x[..., :half], x[..., half : 2 * half] = up, -rng.permuted(up, axis=-1)
    return x


def overflowing(rng: Generator, shape: Shape, alternate: bool = True) -> Array:
    """Rows of one sign whose long sums overflow fp16. Every float type holds the terms exactly."""
    signs = np.resize([1.0, -1.0 if alternate else 1.0], (*shape[:-1], 1))
    return np.asarray(rng.choice((128, 160, 192, 224), shape) * signs)
