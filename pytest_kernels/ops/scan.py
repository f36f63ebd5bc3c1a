"""y[i] = x[0] + … + x[i], over `n` elements. An exclusive scan stops before x[i]."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, is_integer
from pytest_kernels.check.input_patterns import Shape, generate
from pytest_kernels.ops import elementwise, rows, suite, sums
from pytest_kernels.spec.op import In, Op, Out

# This is more tiles than a wave examines in one step of a decoupled look-back.
_MANY_TILES = 67
_LONGEST = {"smoke": 2**17, "extended": 2**21}


def _reference(x: Array, exclusive: bool) -> Array:
    inclusive = np.cumsum(x)
    return np.insert(inclusive, 0, 0)[:-1] if exclusive else inclusive


def _bound(x: Array, **axes: Any) -> Any:
    x = np.where(np.isfinite(x), x, 0)
    # A thread or wave may compute its offset by subtracting its own total from an inclusive sum.
    # Element i then carries the error of later elements, up to index 2i + 1.
    last = np.minimum(2 * np.arange(len(x)) + 1, len(x) - 1)
    prefixes = np.cumsum(x, dtype=np.float64)
    # A scan's partial sums are of consecutive elements: differences of two prefixes.
    partial = np.maximum.accumulate(prefixes.clip(0)) + np.maximum.accumulate((-prefixes).clip(0))
    magnitudes = np.cumsum(np.abs(x), dtype=np.float64)
    return sums.error(x, last + 1, magnitudes[last], partial[last], axes)


def _nan(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Put a NaN in the middle element. The sums before it must stay finite."""
    x = generate("random", rng, shape, dtype)
    x[len(x) // 2] = np.nan
    return x


def _inf(rng: Generator, shape: Shape, dtype: DType) -> Array:
    x = generate("random", rng, shape, dtype)
    x[len(x) // 4], x[len(x) * 7 // 8] = np.inf, -np.inf
    return x


def _init(inputs: str, shape: tuple[int], rng: Generator, **axes: Any) -> Array:
    stored = suite.type_of(axes)
    specials = {} if is_integer(stored) else {"nan": _nan, "inf": _inf}
    return rows.draw({**sums.inputs(axes), **specials}, inputs, rng, shape, stored)


def _long(tier: str, tile: Any, block: Any) -> int:
    """A long size. If the tier's limit allows, one block cannot scan all its tiles' totals."""
    span = suite.span(tile, block)
    return max(min(span * (span + 1), _LONGEST[tier]), _MANY_TILES * span) + 5


@suite.cases
def _cases(
    tier: str, used: Collection[str], tile: Any = None, block: Any = None, **scope: Any
) -> Iterator[suite.Case]:
    span = suite.span(tile, block)
    dtype, output = (suite.type_of(scope, axis) for axis in ("dtype", "y_dtype"))
    sizes = [{"n": n} for n in (1, *suite.around(span), 4 * span + 3)]
    hard = ["positive", "large", *([] if is_integer(dtype) else ["cancelling"])]
    hard += suite.specials(dtype, output)
    found: list[suite.Case] = [*sizes, *({"n": 3 * span + 7, "inputs": each} for each in hard)]
    yield from found
    # Integer sums are exact, so one lost element is detected at any length.
    yield {"n": _long("smoke", tile, block), "inputs": "integers"}
    if "exclusive" in used:
        yield from ({**case, "exclusive": not scope["exclusive"]} for case in found)
    if tier == "extended":
        for n in (0, 2, *suite.around(scope["target"].wave_size), *suite.around(8 * span)):
            yield {"n": n}
        yield {"n": _long(tier, tile, block), "inputs": "integers"}


scan = Op(
    name="scan",
    tensors={"x": In("n", init=_init), "y": Out("n", dtype="y_dtype")},
    reference=_reference,
    bound=_bound,
    defaults={
        "exclusive": False,
        "dtype": "fp32",
        "y_dtype": lambda dtype: dtype,
        "acc_dtype": sums.default_accumulator,
        "roundings": 0,
        "inputs": "random",
    },
    cases=_cases,
    features=suite.FEATURES,
    needs=suite.needs(suite.FEATURES, "n"),
    tiling=elementwise.tiling,
)
