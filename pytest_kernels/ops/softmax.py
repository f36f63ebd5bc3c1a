"""y = exp(x) / Σ exp(x), along each of `rows` rows of `cols` elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of
from pytest_kernels.check.input_patterns import Pattern, Shape
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import large, rows, suite
from pytest_kernels.spec.op import Feature, Op

_FEATURES = {
    **suite.FEATURES,
    **large.OFFSETS,
    "large": Feature(True, "a row may lie far above or below 0, where exp(x) overflows"),
    "spike": Feature(True, "one element may lie far above the rest of its row"),
    "masked": Feature(True, "some elements of a row may be -Inf"),
}


def _reference(x: Array) -> Array:
    terms = np.exp(x - x.max(axis=-1, keepdims=True, initial=-np.inf))
    result: Array = terms / terms.sum(axis=-1, keepdims=True)
    return result


def _bound(x: Array, expected: Array, cols: int, roundings: int, **axes: Any) -> Array:
    working = suite.working_format(suite.type_of(axes))
    output = format_of(suite.type_of(axes, "y_dtype"))
    top = x.max(axis=-1, keepdims=True, initial=-np.inf)
    # exp turns an absolute error in its argument into a relative one. Kernels that scale by log2(e)
    # or subtract a log-sum-exp round at the size of x itself, not of x − max.
    term = np.where(expected > 0, 2 * (np.abs(x) + np.abs(top)) + 4, 0)
    denominator = (expected * term).sum(axis=-1, keepdims=True) + cols + 8
    bound = expected * (working.unit * (term + denominator) + roundings * output.unit)
    if output.bits == 16:
        # A kernel may store exp(x − max) in y and divide later, which adds a rounding to every
        # element except the row's maximum.
        share = expected.max(axis=-1, keepdims=True, initial=0)
        bound += np.where(x < top, output.ulp(expected / share) / 2 * share, 0)
    # Fast exponentials flush subnormal results.
    return np.where(x > -np.inf, bound + working.tiny, 0)


def _logits(rng: Generator, shape: Shape) -> Array:
    return 2 * rng.standard_normal(shape)


def _large(rng: Generator, shape: Shape, dtype: DType) -> Array:
    reach = format_of(dtype).max / 2
    offsets = np.clip([-3e4, 3e4, -200, 200, 0], -reach, reach)
    return np.asarray(_logits(rng, shape) + np.resize(offsets, (shape[0], 1)))


def _spike(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows with one huge element. A maximum that omits a lane shows only if exp overflows."""
    x, columns = _logits(rng, shape), rows.spread(*shape)
    columns[1:-1] = np.maximum(columns[1:-1] - rng.integers(8, size=len(x))[1:-1], 0)
    x[np.arange(len(x)), columns] = min(1000, format_of(dtype).max / 2)
    return x


def _masked(rng: Generator, shape: Shape, dtype: DType) -> Array:
    return np.where(rows.masks(rng, *shape), -np.inf, _logits(rng, shape))


def _masked_large(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Masked rows far from 0, which expose a finite substitute for -Inf that is not low enough."""
    return np.where(rows.masks(rng, *shape), -np.inf, _large(rng, shape, dtype))


def _ascending(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Sorted rows, in which the running maximum of an online softmax changes at every step."""
    return np.sort(_logits(rng, shape))


def _flat(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Constant rows, in which a lost term or a narrow accumulator changes the result."""
    return _logits(rng, (shape[0], 1)).repeat(shape[1], axis=1)


_INPUTS: dict[str, Pattern] = {
    "large": _large,
    "spike": _spike,
    "masked": _masked,
    "masked_large": _masked_large,
    "ascending": _ascending,
    "flat": _flat,
    "nan": rows.with_nan,
    "inf": rows.with_inf,
}


def _init(inputs: str, dtype: str, target: Target, shape: Shape, rng: Generator) -> Array:
    return rows.draw(_INPUTS, inputs, rng, shape, suite.floats("softmax", dtype, target))


@suite.cases
def _cases(**scope: Any) -> Iterator[suite.Case]:
    span = rows.span(scope)
    infinite = "inf" in suite.specials(suite.type_of(scope))
    yield from rows.smoke_sizes(scope, "xy")
    yield rows.case(2, rows.long(scope), "flat")
    yield rows.case(2, 5 * span + 3, "ascending")
    yield rows.case(5, span + 5, "large")
    # These rows span several waves, however small the tile is.
    yield rows.case(17, max(2 * span, suite.span()) + 1, "spike")
    yield rows.case(3, rows.long(scope), "spike")
    yield rows.case(5, 2 * span + 3, "nan")
    if infinite:
        yield rows.case(6, 2 * span + 3, "masked")
        yield rows.case(3, span + 3, "masked_large")
    if scope["tier"] == "extended":
        yield from rows.extended_sizes(scope, "xy")
        yield rows.case(5, 3, "large")
        yield rows.case(129, span + 1, "spike")
        if infinite:
            yield rows.case(4, 2 * span + 3, "inf")


def _needs(**axes: Any) -> Iterator[str]:
    yield from rows.needs(_FEATURES, "xy")(**axes)
    if axes.get("inputs") == "masked_large":
        yield from ("masked", "large")


softmax = Op(
    name="softmax",
    tensors={"x": rows.matrix(_init), "y": rows.Y},
    reference=_reference,
    bound=_bound,
    defaults=rows.DEFAULTS,
    cases=_cases,
    features=_FEATURES,
    needs=_needs,
    tiling=rows.tiling,
)
