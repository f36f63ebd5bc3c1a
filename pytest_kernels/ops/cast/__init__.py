"""y = x, converted from `x_dtype` to `y_dtype`, over `n` elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numpy.random import Generator

from pytest_kernels.check.formats import Array
from pytest_kernels.check.pointwise import pointwise
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.ops.cast import inputs as data
from pytest_kernels.ops.cast.conversion import Conversion
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.dtypes import FLOATS
from pytest_kernels.spec.op import Feature, In, Op, Out

_FEATURES = {
    **suite.FEATURES,
    "ties": Feature(True, "a value halfway between two results goes to the even one"),
    "subnormals": Feature(True, "the subnormals of both types are kept, not flushed to zero"),
    "saturation": Feature(True, "with `saturate`, a value out of range is clamped to the range"),
    "overflow": Feature(True, "without `saturate`, a value out of range gives Inf, NaN or wraps"),
    "fp8_flavour": Feature(True, "fp8 and bf8 use the FNUZ encoding up to gfx942, otherwise OCP"),
}
_EIGHT_BIT = ("fp8", "bf8")
_DEFAULTS: dict[str, Any] = {
    **elementwise.DEFAULTS,
    "x_dtype": lambda dtype: dtype,
    "y_dtype": lambda dtype: dtype,
    # These defaults match a C++ cast with HIP's types.
    "rounding": lambda y_dtype: "nearest" if y_dtype in FLOATS else "zero",
    "saturate": lambda y_dtype: y_dtype in _EIGHT_BIT,
}
# Two in five elements of the `nan` inputs are NaN, so this size holds every NaN code of fp16.
_NANS = 5147


def _conversion(axes: dict[str, Any]) -> Conversion:
    for axis, default in _DEFAULTS.items():
        if axis not in axes:
            axes[axis] = call(default, axes, axis) if callable(default) else default
    return call(Conversion.of, axes, "cast")


def _init(inputs: str, shape: tuple[int], rng: Generator, **axes: Any) -> Array:
    return data.generate_for(_conversion(axes), inputs, shape, rng)


@suite.cases
def _cases(
    tier: str, target: Target, tile: Any = None, block: Any = None, **axes: Any
) -> Iterator[suite.Case]:
    cast, span = _conversion({**axes, "target": target}), suite.span(tile, block)
    yield from elementwise.smoke_sizes(span)
    for inputs, values in data.hard(cast).items():
        n = elementwise.long(span) if inputs == "wide" else max(values.size, span) | 3
        yield {"n": n, "inputs": inputs}
    for inputs in data.specials(cast):
        yield {"n": _NANS if inputs == "nan" else span + 7, "inputs": inputs}
    yield from elementwise.extended_sizes(tier, span, target)


def _needs(**axes: Any) -> Iterator[str]:
    yield from suite.needs(_FEATURES, "n")(**axes)
    if axes.get("x_dtype") in _EIGHT_BIT or axes.get("y_dtype") in _EIGHT_BIT:
        yield "fp8_flavour"


cast = Op(
    name="cast",
    tensors={"x": In("n", dtype="x_dtype", init=_init), "y": Out("n", dtype="y_dtype")},
    reference=pointwise(lambda x, **axes: _conversion(axes).apply(x)),
    bound=pointwise(lambda x, expected, **axes: _conversion(axes).bound(x, expected)),
    defaults=_DEFAULTS,
    cases=_cases,
    features=_FEATURES,
    needs=_needs,
    tiling=elementwise.tiling,
)
