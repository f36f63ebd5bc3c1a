"""add and mul: c = a + alpha · b and c = a · b, over `n` elements."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of, is_integer, value_range
from pytest_kernels.check.input_patterns import generate
from pytest_kernels.check.pointwise import pointwise
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.spec.op import Feature, In, Op, Out

_FEATURES = {
    **suite.FEATURES,
    "wide": Feature(True, "results may overflow: floats to Inf, and narrow integers by wrapping"),
    "ties": Feature(True, "a result halfway between two numbers goes to the even one"),
}
_ORDINARY = (0.0, -0.0, 1.0, -2.0)
# This many elements hold every pair of special and ordinary values.
_PAIRS = 100


def _pairs(values: Array, shape: tuple[int], operand: int) -> Array:
    """Make one operand so that the two cover every pair of `values`, starting from the tail."""
    index = np.arange(shape[0])[::-1] // len(values) ** operand
    return np.asarray(values.take(index % len(values)))


def _operand(operand: int, inputs: str, dtype: DType, shape: tuple[int], rng: Generator) -> Array:
    if inputs in suite.specials(dtype):
        specials = elementwise.special_values(inputs, dtype)
        return _pairs(np.concatenate([specials, np.array(_ORDINARY, dtype)]), shape, operand)
    if inputs == "wide" and dtype.itemsize == 1 and dtype.kind != "b" and shape[0] >= 2**16:
        codes = elementwise.codes(dtype)
        return _pairs(codes[np.isfinite(codes)], shape, operand)
    return generate("random" if inputs == "ties" else inputs, rng, shape, dtype)


def _must_not_overflow(dtype: DType) -> bool:
    """Whether overflow is undefined in C++. Narrower signed types are computed as int."""
    return dtype.kind == "i" and dtype.itemsize >= 4


def _init_a(inputs: str, dtype: str, target: Target, shape: tuple[int], rng: Generator) -> Array:
    return _operand(0, inputs, suite.stored(dtype, target), shape, rng)


def _init_addend(
    a: Array, alpha: float, inputs: str, dtype: str, target: Target, rng: Generator
) -> Array:
    stored = suite.stored(dtype, target)
    b = _operand(1, inputs, stored, (len(a),), rng)
    if inputs == "ties" and not is_integer(stored):
        return np.asarray(format_of(stored).ulp(a) * rng.choice((-1.5, -0.5, 0.5, 1.5), len(a)))
    if inputs != "wide" or (is_integer(stored) and not _must_not_overflow(stored)):
        return b
    if stored.itemsize > 1 and not is_integer(stored):
        # With random magnitudes, one operand nearly always dominates. Half of the pairs get similar
        # magnitudes instead, to test carries and cancellation.
        near = rng.random(len(a)) < 0.5
        b = np.where(near, a * rng.choice((-1, -0.875, 0.3, 1), len(a)), b.astype(float))
    if alpha != 1:
        # alpha · b must not overflow, because the result would depend on whether it is fused.
        b = np.where(np.abs(alpha * b.astype(float)) < value_range(stored)[1] / 2, b, 0)
    if is_integer(stored):
        b = np.where(np.abs(a + alpha * b.astype(float)) < 0.99 * value_range(stored)[1], b, 0)
    return b


def _init_factor(a: Array, inputs: str, dtype: str, target: Target, rng: Generator) -> Array:
    stored = suite.stored(dtype, target)
    b = _operand(1, inputs, stored, (len(a),), rng)
    if inputs == "ties":
        return rng.choice((-3, -1.5, 1.25, 1.5), len(a))
    if inputs == "wide" and _must_not_overflow(stored):
        room = np.frexp(a.astype(float))[1]
        return np.where(room < 8 * stored.itemsize - 1, b >> room.astype(stored), 1)
    return b


def _init_multiplicand(
    inputs: str, dtype: str, target: Target, shape: tuple[int], rng: Generator
) -> Array:
    a = _init_a(inputs, dtype, target, shape, rng)
    if inputs == "wide" and _must_not_overflow(a.dtype):
        # Values of every bit length leave room for the other factor without overflow.
        a = a >> rng.integers(8 * a.dtype.itemsize, size=shape, dtype=a.dtype)
    return a


@pointwise
def _add(a: Array, b: Array, alpha: float) -> Array:
    if is_integer(a.dtype) and float(alpha).is_integer():
        alpha = int(alpha)
    return np.asarray(a + (b if alpha == 1 else alpha * b))


@pointwise
def _add_bound(
    a: Array, b: Array, alpha: float, expected: Array, dtype: str, target: Target
) -> Array:
    working = suite.working_format(suite.stored(dtype, target))
    flushed = suite.subnormals(a, working) + suite.subnormals(expected, working)
    flushed += abs(alpha) * suite.subnormals(b, working)
    if alpha == 1:
        return flushed
    rounding = working.unit * (2 * np.abs(alpha * b) + 2 * np.abs(expected))
    return np.asarray(flushed + suite.subnormals(alpha * b, working) + rounding)


@pointwise
def _mul_bound(a: Array, b: Array, expected: Array, dtype: str, target: Target) -> Array:
    working = suite.working_format(suite.stored(dtype, target))
    smallest = np.abs([a, b, expected]).min(axis=0)
    return np.where(smallest < working.tiny, np.abs(expected), 0)


def _cases(optional: Collection[str]) -> Callable[..., Iterator[suite.Case]]:
    @suite.cases
    def cases(
        tier: str,
        target: Target,
        used: Collection[str] = (),
        dtype: str = "fp32",
        tile: Any = None,
        block: Any = None,
    ) -> Iterator[suite.Case]:
        span, stored = suite.span(tile, block), suite.stored(dtype, target)
        yield from elementwise.smoke_sizes(span)
        yield {"n": elementwise.long(span), "inputs": "wide"}
        if not is_integer(stored):
            yield {"n": span + _PAIRS + 3, "inputs": "ties"}
        for inputs in suite.specials(stored):
            yield {"n": span + _PAIRS + 3, "inputs": inputs}
        if "alpha" in used and "alpha" in optional:
            yield {"n": 2 * span + 3, "alpha": 3 if is_integer(stored) else suite.INEXACT}
        yield from elementwise.extended_sizes(tier, span, target)

    return cases


add = Op(
    name="add",
    tensors={"a": In("n", init=_init_a), "b": In("n", init=_init_addend), "c": Out("n")},
    reference=_add,
    bound=_add_bound,
    defaults={**elementwise.DEFAULTS, "alpha": 1},
    cases=_cases(["alpha"]),
    features=_FEATURES,
    needs=suite.needs(_FEATURES, "n"),
    tiling=elementwise.tiling,
)

mul = Op(
    name="mul",
    tensors={"a": In("n", init=_init_multiplicand), "b": In("n", init=_init_factor), "c": Out("n")},
    reference=lambda a, b: a * b,
    bound=_mul_bound,
    defaults=elementwise.DEFAULTS,
    cases=_cases([]),
    features=_FEATURES,
    needs=suite.needs(_FEATURES, "n"),
    tiling=elementwise.tiling,
)
