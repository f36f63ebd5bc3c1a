"""Sizes and hard inputs for suites that map `n` elements to `n` elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, DType, format_of
from pytest_kernels.check.input_patterns import generate
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import suite

DEFAULTS = {"dtype": "fp32", "inputs": "random"}
needs = suite.needs(suite.FEATURES, "n")


def long(span: int) -> int:
    return max(suite.PAST_16_BITS, 16 * span + 7)


def smoke_sizes(span: int) -> list[suite.Case]:
    return [{"n": n} for n in (1, *suite.around(span), 4 * span + 3)]


def extended_sizes(tier: str, span: int, target: Target) -> list[suite.Case]:
    sizes = (0, 2, 3, *suite.around(target.wave_size), *suite.around(8 * span), 2**20 + 1)
    return [{"n": n} for n in sizes if tier == "extended"]


@suite.cases
def cases(
    tier: str, target: Target, dtype: str = "fp32", tile: Any = None, block: Any = None
) -> Iterator[suite.Case]:
    span = suite.span(tile, block)
    yield from smoke_sizes(span)
    yield {"n": long(span), "inputs": "wide"}
    for inputs in suite.specials(suite.stored(dtype, target)):
        yield {"n": span + 7, "inputs": inputs}
    yield from extended_sizes(tier, span, target)


def tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    return {"n": suite.span(tile, block)} if tile or block else {}


def codes(dtype: DType) -> Array:
    """Every bit pattern of an 8- or 16-bit type."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def special_values(inputs: str, dtype: DType) -> Array:
    """Both infinities, or NaNs of both signs with the payloads that bit tricks get wrong."""
    if inputs == "inf":
        return np.array([np.inf, -np.inf], dtype)
    if dtype.itemsize == 1:
        return codes(dtype)[np.isnan(codes(dtype))]
    format, word = format_of(dtype), f"u{dtype.itemsize}"
    quiet = 2 ** (format.precision - 2)
    payloads = np.array([quiet, 1, 2 * quiet - 1], word)
    nans: Array = (payloads[:, None] | special_values("inf", dtype).view(word)).view(dtype)
    return nans.reshape(-1)


def strew(values: Array, specials: Array) -> Array:
    """Overwrite two in every five elements of `values` with `specials`, in place."""
    # An odd period reaches every position of a vector load. The last element is always included.
    flat = values.reshape(-1)
    places = np.flatnonzero(np.arange(flat.size)[::-1] % 5 < 2)[::-1]
    flat[places] = np.resize(specials, places.size)
    return values


def init(
    inputs: str, dtype: str, target: Target, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Generate any named pattern. `nan` and `inf` are mixed with random values."""
    stored = suite.stored(dtype, target)
    if inputs not in suite.specials(stored):
        return generate(inputs, rng, shape, stored)
    return strew(generate("random", rng, shape, stored), special_values(inputs, stored))
