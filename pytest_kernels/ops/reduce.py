"""y = the sum, the maximum or the first index of the maximum, of each row of x."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of, is_integer, value_range
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import large, maxima, rows, suite, sums
from pytest_kernels.spec.op import Feature, Op, Out

_FEATURES = {
    **suite.FEATURES,
    **large.OFFSETS,
    "overflow": suite.OVERFLOW,
    "masked": Feature(True, "part or all of a row may be -Inf"),
    "ties": Feature(True, "argmax gives the first of equal maxima"),
    "signed_zeros": Feature(True, "-0 equals +0, and is above every negative number"),
}
_FLOATS_ONLY = ("nan", "nan_ties", "inf", "masked", "signed_zeros", "overflow")
_REDUCTIONS: dict[str, Callable[..., Array]] = {"sum": np.sum, "max": np.max, "argmax": np.argmax}


def _reference(x: Array, reduction: str) -> Array:
    if reduction != "sum" and not x.shape[1]:
        raise SpecError(f"the {reduction} of an empty row is undefined, so `cols` must not be 0")
    return _REDUCTIONS[reduction](x, axis=1)


def _bound(x: Array, expected: Array, reduction: str, **axes: Any) -> Any:
    if reduction != "sum":
        working = suite.working_format(suite.type_of(axes))
        return suite.subnormals(expected, working)
    sizes = np.abs(x.astype(np.float64))
    magnitudes = sizes.sum(axis=1)
    # The largest possible partial sum is that of all the positive terms, or all the negative ones.
    partial = (magnitudes + np.abs(expected)) / 2
    if axes["inputs"] in sums.ZERO_MEAN:
        likely = np.abs(expected) + suite.DEVIATIONS * np.linalg.norm(sizes, axis=1)
        partial = np.minimum(partial, likely)
    return sums.error(x, x.shape[1], magnitudes, partial, axes)


def _nan_ties(rng: Generator, shape: tuple[int, ...], dtype: DType) -> Array:
    return np.where(rng.random(shape) < 0.1, np.nan, rng.standard_normal(shape))


def _init(
    reduction: str, inputs: str, shape: tuple[int, int], rng: Generator, **axes: Any
) -> Array:
    suite.choose(_REDUCTIONS, "reduction", reduction)
    stored, own = suite.type_of(axes), {**maxima.INPUTS, "nan_ties": _nan_ties}
    if reduction == "sum":
        own = {**sums.inputs(axes), "nan": rows.with_nan, "inf": rows.with_inf}
        own["overflow"] = lambda rng, shape, dtype: sums.overflowing(rng, shape)
    if is_integer(stored) and inputs in _FLOATS_ONLY:
        raise SpecError(f"the inputs `{inputs}` need a floating-point dtype, not {stored}")
    return rows.draw(own, inputs, rng, shape, stored)


def _start(atomic: bool, reduction: str, y_dtype: str, target: Target) -> Any:
    """The initial value of y: the reduction's identity if `atomic`, or else None for poison."""
    if not atomic:
        return None
    if reduction != "max":
        return 0
    stored = suite.stored(y_dtype, target)
    return -np.inf if "inf" in suite.specials(stored) else value_range(stored)[0]


def _sum_cases(scope: Mapping[str, Any], dtype: DType) -> Iterator[suite.Case]:
    span = rows.span(scope)
    yield rows.case(2, rows.long(scope), "positive")
    yield rows.case(3, rows.long(scope), "integers")
    yield rows.case(3, 2 * span + 1, "large")
    if not is_integer(dtype):
        yield rows.case(9, max(2 * span, suite.span()) + 3, "cancelling")
        if suite.type_of(scope, "y_dtype") == np.float16:
            yield rows.case(2, 1027, "overflow")


def _maximum_cases(scope: Mapping[str, Any], dtype: DType) -> Iterator[suite.Case]:
    span = rows.span(scope)
    # The rows are wide enough for each lane to hold some row's maximum, even with a small tile.
    wide = max(span, suite.span() // 2) + 3
    yield rows.case(min(wide, suite.span() + 3), wide, "spike")
    yield rows.case(2, rows.long(scope), "spike")
    yield rows.case(4, span + 5, "negative")
    yield rows.case(3, span + 2, "close")
    if not is_integer(dtype):
        yield rows.case(4, span + 2, "signed_zeros")
        if format_of(dtype).has_inf:
            yield rows.case(7, 2 * span + 3, "masked")
    if scope["reduction"] == "argmax":
        yield rows.case(24, 3 * span + 1, "ties")
        if not is_integer(dtype):
            yield rows.case(4, 2 * span + 3, "nan_ties")
        if value_range(suite.type_of(scope, "y_dtype"))[1] >= suite.PAST_16_BITS:
            yield rows.case(1, suite.PAST_16_BITS, "spike")


@suite.cases
def _cases(tier: str, reduction: str, **scope: Any) -> Iterator[suite.Case]:
    suite.choose(_REDUCTIONS, "reduction", reduction)
    scope["reduction"] = reduction
    dtype, output = (suite.type_of(scope, axis) for axis in ("dtype", "y_dtype"))
    yield from rows.smoke_sizes(scope, "x")
    yield from (_sum_cases if reduction == "sum" else _maximum_cases)(scope, dtype)
    for inputs in suite.specials(dtype, dtype if reduction == "argmax" else output):
        yield rows.case(9, 2 * rows.span(scope) + 3, inputs)
    if tier == "extended":
        yield from rows.extended_sizes(scope, "x")
        if reduction == "sum":
            yield rows.case(3, 0)
            yield rows.case(2, suite.PAST_16_BITS, "integers")


def _needs(reduction: str, **axes: Any) -> Iterator[str]:
    yield from rows.needs(_FEATURES, "x")(**axes)
    if reduction == "argmax" and axes["inputs"] in ("masked", "signed_zeros"):
        yield "ties"
    if axes["inputs"] == "nan_ties":
        yield from ("nan", "ties")


reduce = Op(
    name="reduce",
    tensors={
        "x": rows.matrix(_init),
        "y": Out("rows", dtype="y_dtype", init=_start),
    },
    reference=_reference,
    bound=_bound,
    defaults={
        "reduction": "sum",
        "dtype": "fp32",
        "y_dtype": lambda dtype, reduction: "int32" if reduction == "argmax" else dtype,
        "acc_dtype": sums.default_accumulator,
        "ldx": lambda cols: cols,
        "atomic": False,
        "roundings": 0,
        "inputs": "random",
    },
    cases=_cases,
    features=_FEATURES,
    needs=_needs,
    tiling=rows.tiling,
)
