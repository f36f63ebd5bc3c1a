"""Hard inputs for the maximum of each row, and for its index."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of, is_integer, value_range
from pytest_kernels.check.input_patterns import Pattern, Shape, generate
from pytest_kernels.ops import rows


def _untied(x: Array) -> Array:
    """Leave one maximum in each row, so that a kernel may break ties in any way."""
    is_top = x == x.max(axis=1, keepdims=True)
    x[is_top & (is_top.cumsum(axis=1) > 1)] = value_range(x.dtype)[0]
    return x


def _moved(x: Array) -> Array:
    """Move each row's maximum to a different column, going from the last column to the first."""
    row, old, new = np.arange(len(x)), x.argmax(axis=1), rows.spread(*x.shape)
    x[row, old], x[row, new] = x[row, new], x[row, old]
    return x


def _random(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return _untied(generate("random", rng, shape, dtype))


def _spike(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return _moved(_random(rng, shape, dtype))


def _steps(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return rng.integers(0, min(7, value_range(dtype)[1]), shape, endpoint=True).astype(dtype)


def _negative(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows near the lowest finite value, which expose a running maximum that starts too high."""
    lowest = value_range(dtype)[0]
    if is_integer(dtype):
        return _moved(_untied(_steps(rng, shape, dtype) + dtype.type(lowest)))
    x = rng.uniform(0.5, 1, shape) * np.resize([lowest, -1], (shape[0], 1))
    return _moved(_untied(x.astype(dtype)))


def _close(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Neighbouring values, which a comparison in a narrower type cannot tell apart."""
    steps = _steps(rng, shape, dtype)
    if is_integer(dtype):
        x = value_range(dtype)[1] - steps
    else:
        x = 1 + steps.astype(np.float64) * format_of(dtype).ulp(1.0)
    return _moved(_untied(x.astype(dtype)))


def _ties(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows whose maximum repeats, either from some column to the end or in a few places."""
    x = generate("random", rng, shape, dtype)
    tied = rng.random(shape) < 3 / shape[1]
    tied[::2] = np.arange(shape[1]) > rng.integers(shape[1] // 3 + 1, size=(len(x[::2]), 1))
    return np.where(tied, x.max(axis=1, keepdims=True), x)


def _signed_zeros(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows whose maximum is -0. In every other row, a later +0 equals it."""
    x = -rng.uniform(0.25, 1, shape)
    x[1::2, -1], x[:, shape[1] // 3] = 0.0, -0.0
    return x


def _masked(rng: Generator, shape: Shape, dtype: DType) -> Array:
    x = _untied(
        np.where(rows.masks(rng, *shape), -np.inf, rng.standard_normal(shape)).astype(dtype)
    )
    x[0] = -np.inf
    return x


def _special(pattern: Pattern) -> Pattern:
    return lambda rng, shape, dtype: _untied(pattern(rng, shape, dtype))


INPUTS: dict[str, Pattern] = {
    "random": _random,
    "spike": _spike,
    "negative": _negative,
    "close": _close,
    "ties": _ties,
    "signed_zeros": _signed_zeros,
    "masked": _masked,
    "nan": _special(rows.with_nan),
    "inf": _special(rows.with_inf),
}
