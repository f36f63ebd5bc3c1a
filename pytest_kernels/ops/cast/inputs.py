"""A cast's hard inputs: one pool of values, divided by the feature that each value needs."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import FP32, Array, format_of, is_integer, value_range
from pytest_kernels.check.input_patterns import generate
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.ops.cast.conversion import Conversion

# The number of random values of each kind, for types with too many codes to test them all.
_DRAWS = 4096


def _results(cast: Conversion, rng: Generator) -> Array:
    """Random numbers of the result's type and its edge values, in fp64."""
    draws = generate("wide", rng, (_DRAWS,), cast.result).astype(np.float64)
    if is_integer(cast.result):
        shortened = np.trunc(draws / 2.0 ** rng.integers(8 * cast.result.itemsize, size=_DRAWS))
        return np.concatenate([shortened, np.array(value_range(cast.result), np.float64)])
    format = format_of(cast.result)
    powers = 2.0 ** np.arange(math.log2(format.ulp(0.0)), math.log2(format.max))
    # Rounding up from just under a power of two carries into the exponent.
    edges = np.concatenate([[0, format.max], powers, powers - format.ulp(0.75 * powers)])
    return np.concatenate([draws, edges, -edges])


def _pool(cast: Conversion) -> Array:
    """All the source values to test.

    A narrow type gives every finite code. A wide one gives values of every magnitude, ties and
    their neighbours.
    """
    source, rng = cast.source, np.random.default_rng(0)
    if source.kind == "b":
        return np.array([False, True])
    if source.itemsize <= 2:
        codes = elementwise.codes(source)
        return codes[np.isfinite(codes)]
    wide = generate("wide", rng, (2 * _DRAWS,), source)
    results = _results(cast, rng)
    marks = np.concatenate([results, results + np.copysign(cast.spacing(results) / 2, results)])
    low, high = value_range(source)
    marks = marks[(low <= marks) & (marks < high)].astype(source)
    if is_integer(source):
        shortened = wide >> rng.integers(8 * source.itemsize, size=wide.size, dtype=source)
        return _distinct(wide, shortened, marks, marks - 1, marks + 1)
    neighbours = [np.nextafter(marks, source.type(end)) for end in (low, high)]
    return np.concatenate([wide, _distinct(marks, *neighbours)])


def _distinct(*parts: Array) -> Array:
    # Without the counts, numpy would import its masked arrays in every worker that collects.
    return np.unique(np.concatenate(parts), return_counts=True)[0]


def _kinds(cast: Conversion, values: Array) -> Array:
    """Name the hard input that each value belongs to, or "" if its result is not well defined."""
    x = values.astype(np.float64)
    if cast.result.kind == "b":
        low, high = -np.inf, np.inf
    else:
        low, high = value_range(cast.result)
    magnitude, rounded = np.abs(x), cast.rounded(x)
    beyond = (x < low) | (x > high)
    subnormal, in_doubt = np.zeros((2, *x.shape), bool)
    if is_integer(cast.result):
        beyond = (rounded < low) | (rounded >= high + 1)
    else:
        result = format_of(cast.result)
        subnormal |= (result.ulp(0.0) / 2 <= magnitude) & (magnitude < result.tiny)
        # Rounding through fp32 can change whether a value overflows, so such values are omitted.
        in_doubt = (np.abs(rounded) > high) != (np.abs(cast.rounded(FP32.round(x))) > high)
        in_doubt &= result.bits < 32
    if not is_integer(cast.source):
        subnormal |= (x != 0) & (magnitude < format_of(cast.source).tiny)
    undefined = is_integer(cast.result) and not is_integer(cast.source)
    overflow = "saturation" if cast.saturate else "" if undefined else "overflow"
    tie = (magnitude / cast.spacing(x) % 1 == 0.5) & (cast.rounding == "nearest")
    return np.select(
        [in_doubt, beyond, subnormal, tie], ["", overflow, "subnormals", "ties"], "wide"
    )


@functools.cache
def hard(cast: Conversion) -> dict[str, Array]:
    """The values of each hard input that this conversion has."""
    with np.errstate(all="ignore"):
        pool = _pool(cast)
        kinds = _kinds(cast, pool)
    names = ("wide", "ties", "subnormals", "saturation", "overflow")
    return {name: values for name in names if (values := pool[kinds == name]).size}


def specials(cast: Conversion) -> list[str]:
    """Which of the inputs `nan` and `inf` have a well-defined result in this conversion."""
    held = suite.specials(cast.source)
    if is_integer(cast.result):
        return held if cast.saturate or cast.result.kind == "b" else []
    return [
        name for name in held if name == "nan" or not cast.saturate or cast.result.itemsize == 1
    ]


def _ordinary(cast: Conversion, shape: tuple[int], rng: Generator) -> Array:
    """Random values that need no feature."""
    x = generate("random", rng, shape, cast.source)
    if is_integer(cast.result) and not is_integer(cast.source):
        x = (30 * x.astype(np.float64)).astype(cast.source)
    plain = x[_kinds(cast, x) == "wide"]
    return np.resize(plain if plain.size else np.ones(1, cast.source), shape)


def generate_for(cast: Conversion, inputs: str, shape: tuple[int], rng: Generator) -> Array:
    if inputs == "random":
        return _ordinary(cast, shape, rng)
    if inputs in suite.specials(cast.source):
        values = elementwise.special_values(inputs, cast.source)
        if inputs == "nan" and cast.source.itemsize == 2:
            codes = elementwise.codes(cast.source)
            values = np.concatenate([values, codes[np.isnan(codes)]])
        return elementwise.strew(_ordinary(cast, shape, rng), values)
    if inputs in hard(cast):
        return np.resize(rng.permutation(hard(cast)[inputs]), shape)
    return generate(inputs, rng, shape, cast.source)
