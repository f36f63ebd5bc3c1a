"""y = exp(x) / Σ exp(x), along each of `rows` rows of `cols` elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, format_of, is_integer
from pytest_kernels.check.patterns import PATTERNS, generate
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import suite
from pytest_kernels.spec.archs import Target
from pytest_kernels.spec.op import Feature, In, Op, Out

_FEATURES = {
    **suite.FEATURES,
    "large": Feature(True, "a row may lie far above or below 0, where exp(x) overflows"),
    "spike": Feature(True, "one element may lie far above the rest of its row"),
    "masked": Feature(True, "some elements of a row may be -Inf"),
}
# Past the 2048 at which an fp16 sum stops counting.
_LONG = 4099
# A kernel that keeps a row in LDS, as fp32, can still hold this one.
_LONGEST = 10_007


def _reference(x: Array) -> Array:
    terms = np.exp(x - x.max(axis=-1, keepdims=True, initial=-np.inf))
    result: Array = terms / terms.sum(axis=-1, keepdims=True)
    return result


def _bound(
    x: Array, expected: Array, cols: int, roundings: int, dtype: str, target: Target
) -> Array:
    stored = suite.stored(dtype, target)
    working, output = suite.working_format(stored), format_of(stored)
    top = x.max(axis=-1, keepdims=True, initial=-np.inf)
    # exp turns an absolute error in its argument into a relative one. Kernels that scale by log2(e)
    # or subtract a log-sum-exp round at the size of x itself, not of x − max.
    term = np.where(expected > 0, 2 * (np.abs(x) + np.abs(top)) + 4, 0)
    denominator = (expected * term).sum(axis=-1, keepdims=True) + cols + 8
    bound = expected * (working.unit * (term + denominator) + roundings * output.unit)
    if output.bits == 16:
        # A kernel may park exp(x − max) in y, then divide. The row's maximum is exact even so.
        share = expected.max(axis=-1, keepdims=True, initial=0)
        bound += np.where(x < top, output.ulp(expected / share) / 2 * share, 0)
    # Fast exponentials flush subnormal results.
    return np.where(x > -np.inf, bound + working.tiny, 0)


def _large(x: Array, rng: Generator, reach: float) -> None:
    offsets = np.clip([-3e4, 3e4, -200, 200, 0], -reach, reach)
    x += np.resize(offsets, len(x))[:, None]


def _spike(x: Array, rng: Generator, reach: float) -> None:
    """A maximum that misses some lane or wave changes nothing, until exp overflows."""
    columns = np.linspace(x.shape[1] - 1, 0, len(x)).astype(int)
    columns[1:-1] = np.maximum(columns[1:-1] - rng.integers(8, size=len(x))[1:-1], 0)
    x[np.arange(len(x)), columns] = min(1000, reach)


def _masked(x: Array, rng: Generator, reach: float) -> None:
    """Masks of the tail, of the head, and at random. Each row keeps an element."""
    rows, cols = x.shape
    column, kept = np.arange(cols), rng.integers(cols, size=(rows, 1))
    masks = column > kept, column < kept, (rng.random(x.shape) < 0.5) & (column != kept)
    x[np.choose(np.arange(rows)[:, None] % 3, masks)] = -np.inf


def _ascending(x: Array, rng: Generator, reach: float) -> None:
    """The running maximum of an online softmax changes at every step."""
    x.sort(axis=-1)


def _flat(x: Array, rng: Generator, reach: float) -> None:
    """Every term counts, so that a lost one or a narrow accumulator shows."""
    x[:] = x[:, :1]


def _special(value: float) -> Callable[[Array, Generator, float], None]:
    def spoil(x: Array, rng: Generator, reach: float) -> None:
        x[::2, -1] = value

    return spoil


_HARD_INPUTS = {
    "large": _large,
    "spike": _spike,
    "masked": _masked,
    "ascending": _ascending,
    "flat": _flat,
    "nan": _special(np.nan),
    "inf": _special(np.inf),
}


def _init(inputs: str, dtype: str, target: Target, shape: tuple[int, int], rng: Generator) -> Array:
    stored = suite.stored(dtype, target)
    if is_integer(stored):
        raise SpecError(f"ops.softmax needs a floating-point dtype, not {dtype}")
    suite.choose({**PATTERNS, **_HARD_INPUTS}, "inputs", inputs)
    if inputs not in _HARD_INPUTS:
        return generate(inputs, rng, shape, stored)
    x = 2 * rng.standard_normal(shape)
    if x.size:
        _HARD_INPUTS[inputs](x, rng, format_of(stored).max / 2)
    return x


def _tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    if len(extents := suite.extents(tile)) == 2:
        return {"rows": extents[0], "cols": extents[1]}
    return {"cols": suite.span(tile, block)} if tile or block else {}


@suite.cases
def _cases(
    tier: str, target: Target, dtype: str = "fp32", tile: Any = None, block: Any = None
) -> Iterator[suite.Case]:
    tiling = _tiling(tile, block)
    span = tiling.get("cols", suite.span())
    infinite = "inf" in suite.specials(suite.stored(dtype, target))
    yield {"rows": 1, "cols": 1}
    # Enough rows for a kernel that gives each to one thread.
    yield {"rows": tiling.get("rows", span) + 1, "cols": 3}
    for cols in suite.around(span):
        yield {"rows": 3, "cols": cols}
    yield {"rows": 2, "cols": max(_LONG, 4 * span + 3), "inputs": "flat"}
    yield {"rows": 2, "cols": 5 * span + 3, "inputs": "ascending"}
    yield {"rows": 5, "cols": span + 5, "inputs": "large"}
    # Several waves wide, however small the tile.
    yield {"rows": 17, "cols": max(2 * span, suite.span()) + 1, "inputs": "spike"}
    yield {"rows": 3, "cols": 2 * span + 3, "inputs": "nan"}
    if infinite:
        yield {"rows": 6, "cols": 2 * span + 3, "inputs": "masked"}
    if tier == "extended":
        yield {"rows": 0, "cols": span}
        for cols in (2, *suite.around(target.wave_size), *suite.around(4 * span), _LONGEST):
            yield {"rows": 5, "cols": cols}
        yield {"rows": 5, "cols": 3, "inputs": "large"}
        yield {"rows": 129, "cols": span + 1, "inputs": "spike"}
        if infinite:
            yield {"rows": 3, "cols": 2 * span + 3, "inputs": "inf"}


softmax = Op(
    name="softmax",
    tensors={"x": In("rows", "cols", init=_init), "y": Out("rows", "cols")},
    reference=_reference,
    bound=_bound,
    defaults={"dtype": "fp32", "inputs": "random", "roundings": 0},
    cases=_cases,
    features=_FEATURES,
    needs=suite.needs(_FEATURES, "rows", "cols"),
    tiling=_tiling,
)
