"""y = (x − mean) / √(variance + eps) · weight + bias, along each row. In RMSNorm the mean is 0."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of
from pytest_kernels.check.input_patterns import Pattern, Shape
from pytest_kernels.ops import large, rows, suite
from pytest_kernels.spec.op import Feature, In, Op

_FEATURES = {
    **suite.FEATURES,
    **large.OFFSETS,
    "large": Feature(True, "a row may be so large that its squares overflow fp16"),
    "small": Feature(True, "a row may be zero, or so small that eps affects the result"),
}
_OFFSET = Feature(True, "a row's mean may far exceed its spread, so E[x²] − mean² cancels")
# For each value of the axis `affine`, the operands that are random instead of ones or zeros.
_AFFINE = {"none": (), "weight": ("weight",), "bias": ("bias",), "weight_bias": ("weight", "bias")}
# The roundings allowed for scaling: a fast reciprocal square root and a division, of two ulps each,
# and the multiplications.
_SCALING = 12
_SPIKE = 200


def _mean(values: Array) -> Array:
    mean: Array = values.sum(axis=1, keepdims=True) / values.shape[1]
    return mean


def _reference(centred: bool, x: Array, weight: Array, bias: Array, eps: float) -> Array:
    deviations = x - _mean(x) if centred else x
    result: Array = deviations / np.sqrt(_mean(deviations**2) + eps) * weight + bias
    return result


def _bound(centred: bool, x: Array, weight: Array, bias: Array, eps: float, **axes: Any) -> Array:
    stored = suite.type_of(axes)
    working, narrow = suite.working_format(stored), format_of(stored)
    summation = suite.summation_error(x.shape[1], zero_mean=False) * working.unit
    deviations = x - _mean(x) if centred else x
    variance = _mean(deviations**2)
    variance_error = (summation + 4 * working.unit) * variance + working.tiny
    deviation_error = np.zeros(())
    if centred:
        terms = suite.summation_error(x.shape[1], zero_mean=axes["inputs"] == "random")
        mean_error = (terms + 2) * working.unit * _mean(np.abs(x))
        # A kernel may scale x and the mean separately before it subtracts them.
        deviation_error = mean_error + 2 * working.unit * (np.abs(x) + np.abs(_mean(x)))
        # In Welford's update, the running mean's error has a first-order effect on the variance.
        variance_error += mean_error * (2 * np.sqrt(variance) + mean_error)
        if axes["inputs"] != "offset":
            # Only the inputs `offset` should fail E[x²] − mean², so others allow its cancellation.
            variance_error += 3 * (summation + 2 * working.unit) * _mean(x) ** 2

    spread = np.sqrt(variance + eps)
    least = np.sqrt(np.maximum(variance - variance_error, 0) + eps)
    normal = np.abs(deviations) / spread
    error = normal * (spread / least - 1 + _SCALING * working.unit) + deviation_error / least
    error = error * np.abs(weight) + 2 * working.unit * np.abs(bias) + working.tiny
    # An extra rounding may come before or after the weight, and is coarser for a subnormal.
    rounded = np.maximum(np.maximum(normal, narrow.tiny) * np.abs(weight), narrow.tiny)
    bound: Array = error + ((1 + narrow.unit) ** axes["roundings"] - 1) * rounded
    return bound


def _large(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Large rows: mixed in sign, all negative and all positive. Their squares still fit fp32."""
    shifts = np.resize([0, -4, 4], (shape[0], 1))
    return np.asarray((rng.uniform(-3, 3, shape) + shifts) * min(format_of(dtype).max / 8, 1e12))


def _small(eps: float, rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows whose variance is near eps, and a row of +0 and -0."""
    scales = np.resize([1, 0, 0.1, 10], (shape[0], 1))
    result: Array = rng.standard_normal(shape) * scales * np.sqrt(eps or 1e-5)
    return result


def _offset(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows with a spread of about 1, and a large mean at which the dtype still resolves it."""
    precision = format_of(dtype).precision
    mean = 2.0 ** min(precision - 1, max(precision // 2, 12))
    means = mean * rng.uniform(1.5, 1.9, (shape[0], 1)) * np.resize([1, -1], (shape[0], 1))
    return np.asarray(means + rng.standard_normal(shape))


def _spike(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows in which one element holds most of the variance.

    In a long random row, a kernel that skipped some elements would get nearly the same variance.
    """
    x = rng.standard_normal(shape)
    x[np.arange(len(x)), rows.spread(*shape)] = _SPIKE
    return x


def _init(name: str, inputs: str, eps: float, shape: Shape, rng: Generator, **axes: Any) -> Array:
    own: dict[str, Pattern] = {
        "large": _large,
        "small": functools.partial(_small, eps),
        "offset": _offset,
        "spike": _spike,
        "nan": rows.with_nan,
        "inf": rows.with_inf,
    }
    return rows.draw(own, inputs, rng, shape, suite.floats(name, axes["dtype"], axes["target"]))


def _operand(name: str, otherwise: str) -> In:
    def init(affine: str) -> str:
        return "random" if name in suite.choose(_AFFINE, "affine", affine) else otherwise

    return In("cols", dtype="weight_dtype", init=init)


def _proposals(centred: bool, scope: dict[str, Any]) -> Iterator[suite.Case]:
    span = rows.span(scope)
    dtype, output = (suite.type_of(scope, axis) for axis in ("dtype", "y_dtype"))
    yield from rows.smoke_sizes(scope, "xy")
    yield rows.case(2, rows.long(scope), "positive")
    yield rows.case(4, rows.long(scope), "spike")
    yield rows.case(3, 2 * span + 1, "integers")
    yield rows.case(3, span + 5, "large")
    yield rows.case(4, span + 2, "small")
    if "eps" in scope["used"]:
        yield {**rows.case(3, span + 3), "eps": 0.25}
    if centred:
        # These rows are short, because a correct sequential sum of a long row loses much precision.
        yield rows.case(16, 69, "offset")
    for inputs in suite.specials(dtype, output):
        yield rows.case(5, 2 * span + 3, inputs)
    if scope["tier"] == "extended":
        yield from rows.extended_sizes(scope, "xy")
        yield rows.case(5, 3, "small")
        if centred:
            yield rows.case(4, 2 * span + 1, "offset")


def _cases(centred: bool) -> Callable[..., Iterator[suite.Case]]:
    @suite.cases
    def cases(**scope: Any) -> Iterator[suite.Case]:
        taken = "_".join(name for name in ("weight", "bias") if name in scope["used"])
        affine = {"affine": taken} if taken and scope["affine"] == "none" else {}
        return ({**case, **affine} for case in _proposals(centred, scope))

    return cases


def _norm(name: str, centred: bool) -> Op:
    features = {**_FEATURES, "offset": _OFFSET} if centred else _FEATURES
    init = functools.partial(_init, name)
    return Op(
        name=name,
        tensors={
            "x": rows.matrix(init),
            "weight": _operand("weight", otherwise="one"),
            "bias": _operand("bias", otherwise="zero"),
            "y": rows.Y,
        },
        reference=functools.partial(_reference, centred),
        bound=functools.partial(_bound, centred),
        defaults={
            **rows.DEFAULTS,
            "weight_dtype": lambda dtype: dtype,
            "eps": 1e-5,
            "affine": "none",
        },
        cases=_cases(centred),
        features=features,
        needs=rows.needs(features, "xy"),
        tiling=rows.tiling,
    )


layernorm = _norm("layernorm", centred=True)
rmsnorm = _norm("rmsnorm", centred=False)
