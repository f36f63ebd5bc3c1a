"""Sizes and hard inputs for suites that map `n` elements to `n` elements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.check.patterns import generate
from pytest_kernels.ops import suite
from pytest_kernels.spec.archs import Target

DEFAULTS = {"dtype": "fp32", "inputs": "random"}
needs = suite.needs(suite.FEATURES, "n")

# More than a 16-bit index reaches, and room for every code of a 16-bit type.
_LONG = 2**16 + 7
_SPECIALS = {"nan": (np.nan, -np.nan), "inf": (np.inf, -np.inf)}


@suite.cases
def cases(
    tier: str, target: Target, dtype: str = "fp32", tile: Any = None, block: Any = None
) -> Iterator[suite.Case]:
    span = suite.span(tile, block)
    for n in (1, *suite.around(span), 4 * span + 3):
        yield {"n": n}
    yield {"n": max(_LONG, 16 * span + 7), "inputs": "wide"}
    for inputs in suite.specials(suite.stored(dtype, target)):
        yield {"n": span + 7, "inputs": inputs}
    if tier == "extended":
        for n in (0, 2, 3, *suite.around(target.wave_size), *suite.around(8 * span), 2**20 + 1):
            yield {"n": n}


def tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    return {"n": suite.span(tile, block)} if tile or block else {}


def init(
    inputs: str, dtype: str, target: Target, shape: tuple[int], rng: np.random.Generator
) -> Array:
    """Any named pattern; `nan` and `inf` are strewn over random values."""
    stored = suite.stored(dtype, target)
    if inputs not in suite.specials(stored):
        return generate(inputs, rng, shape, stored)
    values = generate("random", rng, shape, stored)
    # An odd period puts each value in every lane of a vector load; the last is in its tail.
    values[::-5], values[-2::-5] = _SPECIALS[inputs]
    return values
