"""A GEMM's inputs. No result overflows by chance, whatever the seed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of, is_integer, value_range
from pytest_kernels.check.input_patterns import PATTERNS, generate
from pytest_kernels.ops import suite, sums
from pytest_kernels.ops.gemm.layouts import oriented
from pytest_kernels.ops.gemm.packing import two_of_four

# The suite's own `inputs`, each with the base patterns of a and b. Any other name is used as the
# pattern of both.
_OWN = {
    "random": ("uniform", "uniform"),
    "positive": ("positive", "positive"),
    "integers": ("integers", "integers"),
    "scaled": ("uniform", "uniform"),
    "nan": ("uniform", "uniform"),
    "inf": ("uniform", "uniform"),
    "overflow": ("positive", "positive"),
    "codes_a": ("wide", "identity"),
    "codes_b": ("identity", "wide"),
}
# Products stay this factor below overflow, to leave room for alpha, beta · c and the epilogue.
_HEADROOM = 4


def _type(axes: Mapping[str, Any], name: str) -> DType:
    return suite.type_of(axes, f"{name}_dtype")


def _operand(matrix: str) -> Callable[..., Array]:
    def init(inputs: str, shape: tuple[int, ...], rng: Generator, **axes: Any) -> Array:
        stored = _dense(matrix, inputs, shape, rng, axes)
        values = oriented(stored, axes["layout"], matrix)
        if axes["sparse"] and matrix == "a":
            kept = two_of_four(values.astype(float), rng)
            values[~kept] = 0
            if inputs == "codes_a":
                values[kept] = generate("wide", rng, (int(kept.sum()),), values.dtype)
        return stored

    return init


def _dense(
    matrix: str, inputs: str, shape: tuple[int, ...], rng: Generator, axes: Mapping[str, Any]
) -> Array:
    dtype = _type(axes, matrix)
    suite.choose({**PATTERNS, **_OWN}, "inputs", inputs)
    pattern = _OWN[inputs]["ab".index(matrix)] if inputs in _OWN else inputs
    if inputs not in _OWN or inputs.startswith("codes") or 0 in shape:
        return generate(pattern, rng, shape, dtype)
    stored = np.empty(shape, dtype)
    values = oriented(stored, axes["layout"], matrix)
    if is_integer(dtype) or is_integer(_type(axes, "c")):
        values[...] = _whole_numbers(matrix, values.shape, inputs, rng, axes)
        return stored
    if inputs == "overflow":
        values[...] = sums.overflowing(rng, values.shape, alternate=matrix == "a")
        return stored
    floats = generate(pattern, rng, values.shape, np.dtype(float))
    _shape_floats(matrix, floats, inputs, rng, axes)
    values[...] = floats
    # A sparse GEMM gets no NaN in b: sparse cores skip a's zeros, so the result is ambiguous.
    if inputs == "nan" and not (axes["sparse"] and matrix == "b"):
        _end_with_nans(values if matrix == "a" else values.swapaxes(-1, -2))
    return stored


def _end_with_nans(rows: Array) -> None:
    """End each of the last rows with a NaN: one of each sign, or every NaN code of 8 bits."""
    nans = np.array([np.nan, -np.nan], rows.dtype)
    if rows.itemsize == 1:
        codes = np.arange(256, dtype=np.uint8).view(rows.dtype)
        nans = codes[np.isnan(codes)]
    # At least half of the rows get no NaN, to expose a NaN that spreads too far.
    nans = nans[: max(rows.shape[-2] // 2, 1)]
    # The other operand's NaNs are multiplied by this zero, and the products must still be NaN.
    rows[..., 0, -1] = 0
    rows[..., -len(nans) :, -1] = nans


def _shape_floats(
    matrix: str, values: Array, inputs: str, rng: Generator, axes: Mapping[str, Any]
) -> None:
    k, own = axes["k"], format_of(_type(axes, matrix))
    reach = min(value_range(_type(axes, name))[1] for name in ("a", "b", "c", "acc"))
    largest = {"positive": k, "integers": 24 * math.sqrt(k)}.get(inputs, 2 * math.sqrt(k))
    room = math.floor(math.log2(reach / _HEADROOM / largest))
    if matrix == "a" and room < 0:
        values *= 2.0**room
    if matrix == "a" and inputs == "scaled":
        # The rows differ greatly in magnitude, and some exceed the range of the next narrower type.
        exponent = min(max(room, 0), 200, int(math.log2(reach)) // 3)
        values *= np.resize(2.0 ** np.array([exponent, -exponent, 0]), (axes["m"], 1))
    if own.bits > 8:
        values[np.abs(values) < own.tiny] = 0
    zeros = values == 0
    values[zeros] = rng.choice((0.0, -0.0), zeros.sum())
    if inputs == "inf" and matrix == "a":
        values[..., 0, k // 2], values[..., -1, k // 2] = np.inf, -np.inf
    elif inputs == "inf" and own.has_inf and not axes["sparse"]:
        values[..., k // 2, -1] = np.inf
    if inputs == "inf" and own.has_inf and not axes["sparse"]:
        # Inf in the last term exposes a kernel that repeats it past K and multiplies it by zero.
        terms = values if matrix == "a" else values.swapaxes(-1, -2)
        terms[..., terms.shape[-2] // 2, -1] = np.inf


def _whole_numbers(
    matrix: str, shape: tuple[int, ...], inputs: str, rng: Generator, axes: Mapping[str, Any]
) -> Array:
    """Integers whose sums are exact in the accumulator and fit c, so none wraps or saturates."""
    limit = min(_counts_to(_type(axes, "acc")), _counts_to(_type(axes, "c")), 2**53)
    if axes["alpha"] != 1 or axes["beta"] or axes["epilogue"] != "none":
        limit //= 4 * _HEADROOM
    dtype, k = _type(axes, matrix), axes["k"]
    high = min(max(math.isqrt(limit // k), 1), _counts_to(dtype), 2**26)
    if inputs == "integers":
        high = min(high, 3)
    signed = inputs != "positive" and value_range(dtype)[0] < 0 > value_range(_type(axes, "c"))[0]
    low = -high if signed else high * 3 // 4 if inputs == "positive" else 0
    values = rng.integers(low, high, shape, endpoint=True)
    # Kernels most often drop the last term of K, so that term is never zero.
    last = values[..., -1] if matrix == "a" else values[..., -1, :]
    last[last == 0] = 1
    if matrix == "a" and k > limit:
        values[..., :-1][rng.random((*shape[:-1], k - 1)).argsort(axis=-1) >= limit - 1] = 0
    return values


def _counts_to(dtype: DType) -> int:
    return int(value_range(dtype)[1] if is_integer(dtype) else 2 ** format_of(dtype).precision)


init_a, init_b = _operand("a"), _operand("b")


def init_operand(inputs: str, c_dtype: str, target: Any) -> str:
    """The input pattern of c, `bias` and `d`, which are combined with the product."""
    whole = inputs == "integers" or is_integer(suite.stored(c_dtype, target))
    return "integers" if whole else "uniform"


def init_c(beta: float, reduction: str, inputs: str, c_dtype: str, target: Any) -> str | None:
    """The input pattern of c. With beta = 0, None poisons c, to catch a kernel that reads it."""
    if beta:
        return init_operand(inputs, c_dtype, target)
    return "zero" if reduction == "atomic" else None
