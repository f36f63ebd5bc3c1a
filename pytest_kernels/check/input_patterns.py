"""The named input patterns. `generate` rounds each pattern's values to the tensor's dtype."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of, is_integer, value_range
from pytest_kernels.findings import SpecError, suggest

Shape = tuple[int, ...]
Pattern = Callable[[Generator, Shape, DType], Array]


def _integers(rng: Generator, shape: Shape, dtype: DType, low: int, high: int) -> Array:
    lowest, highest = value_range(dtype)
    return rng.integers(max(low, lowest), min(high, highest), shape, endpoint=True)


def _random(rng: Generator, shape: Shape, dtype: DType) -> Array:
    if not is_integer(dtype):
        return rng.standard_normal(shape)
    reach = 255 if dtype.itemsize == 1 else 100
    return _integers(rng, shape, dtype, -reach, reach)


def _uniform(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return _integers(rng, shape, dtype, -1, 1) if is_integer(dtype) else rng.uniform(-1, 1, shape)


def _positive(rng: Generator, shape: Shape, dtype: DType) -> Array:
    if is_integer(dtype):
        return _integers(rng, shape, dtype, 1, 100)
    return rng.uniform(0.25, 1, shape)


def _serial(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """0, 1, 2…, restarting where the dtype can no longer hold every integer."""
    last = value_range(dtype)[1] if is_integer(dtype) else 2 ** format_of(dtype).precision
    size = math.prod(shape)
    return (np.arange(size) % (min(last, size) + 1)).reshape(shape)


def _identity(rng: Generator, shape: Shape, dtype: DType) -> Array:
    if len(shape) < 2:
        raise SpecError("the pattern `identity` needs two dimensions or more")
    return np.broadcast_to(np.eye(shape[-2], shape[-1]), shape)


def _wave(function: np.ufunc) -> Pattern:
    def pattern(rng: Generator, shape: Shape, dtype: DType) -> Array:
        values: Array = function(np.arange(math.prod(shape))).reshape(shape)
        return values

    return pattern


def _denormal(rng: Generator, shape: Shape, dtype: DType) -> Array:
    format = format_of(dtype)
    steps = rng.integers(1, 2 ** (format.precision - 1), shape) * rng.choice((-1, 1), shape)
    values: Array = steps * format.ulp(0.0)
    return values


def _wide(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Finite values of every magnitude. An 8- or 16-bit type gets every code, if they all fit."""
    size = math.prod(shape)
    if dtype.kind == "b":
        return _random(rng, shape, dtype)
    if dtype.itemsize <= 2:
        pool = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    else:
        drawn = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
        edges = np.array([*value_range(dtype), 0, -0.0], dtype)
        pool = np.concatenate([edges, drawn])[:size]
    return np.resize(rng.permutation(pool[np.isfinite(pool)]), shape)


def _constant(value: float) -> Pattern:
    return lambda rng, shape, dtype: np.full(shape, value)


_FLOAT_PATTERNS: dict[str, Pattern] = {
    "nan": _constant(np.nan),
    "inf": _constant(np.inf),
    "-inf": _constant(-np.inf),
    "-zero": _constant(-0.0),
    "denormal": _denormal,
    "trig": _wave(np.sin),
    "sin": _wave(np.sin),
    "cos": _wave(np.cos),
}
PATTERNS: dict[str, Pattern] = {
    "random": _random,
    "normal": _random,
    "uniform": _uniform,
    "positive": _positive,
    "integers": lambda rng, shape, dtype: _integers(rng, shape, dtype, -3, 3),
    "wide": _wide,
    "zero": _constant(0),
    "zeros": _constant(0),
    "one": _constant(1),
    "ones": _constant(1),
    "serial": _serial,
    "identity": _identity,
    "max": lambda rng, shape, dtype: np.full(shape, value_range(dtype)[1], dtype),
    "min": lambda rng, shape, dtype: np.full(shape, value_range(dtype)[0], dtype),
    **_FLOAT_PATTERNS,
}


def generate(name: str, rng: Generator, shape: Shape, dtype: DType) -> Array:
    """A new array of the pattern `name`, in `dtype`."""
    key = name.strip().lower()
    if key not in PATTERNS:
        raise SpecError(f"unknown pattern `{name}`{suggest(name, PATTERNS)}")
    if key in _FLOAT_PATTERNS and is_integer(dtype):
        raise SpecError(f"the pattern `{name}` needs a floating-point dtype, not {dtype}")
    with np.errstate(invalid="ignore"):
        values = np.asarray(PATTERNS[key](rng, shape, dtype)).astype(dtype, "C")
    if dtype == np.float16 and key not in ("denormal", "wide"):
        # gfx90a's matrix cores flush fp16 subnormals, so a chance one would fail a correct kernel.
        tiny = format_of(dtype).tiny
        is_subnormal = (values != 0) & (np.abs(values) < tiny)
        values[is_subnormal] = np.copysign(tiny, values[is_subnormal])
    return values
