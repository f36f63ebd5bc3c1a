"""What the suites share that work along each of `rows` rows of `cols` elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType
from pytest_kernels.check.input_patterns import PATTERNS, Pattern, Shape, generate
from pytest_kernels.ops import strides, suite
from pytest_kernels.spec.op import In, Out

# Past the 2048 at which an fp16 sum stops counting.
_LONG = 4099
# A kernel that keeps a row in LDS, as fp32, can still hold this one.
_LONGEST = 10_007

# For the suites that give a row for each row.
Y = Out("rows", "cols", dtype="y_dtype", pad=strides.padding("y", "cols"))
DEFAULTS = {
    "dtype": "fp32",
    "y_dtype": lambda dtype: dtype,
    "ldx": lambda cols: cols,
    "ldy": lambda cols: cols,
    "roundings": 0,
    "inputs": "random",
}


def matrix(init: Callable[..., Array]) -> In:
    return In("rows", "cols", init=init, pad=strides.padding("x", "cols"))


def tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    if len(extents := suite.extents(tile)) == 2:
        return {"rows": extents[0], "cols": extents[1]}
    return {"cols": suite.span(tile, block)} if tile or block else {}


def span(scope: Mapping[str, Any]) -> int:
    """How many elements of a row a block takes at a time."""
    return tiling(scope.get("tile"), scope.get("block")).get("cols", suite.span())


def long(scope: Mapping[str, Any]) -> int:
    return max(_LONG, 4 * span(scope) + 3)


def case(rows: int, cols: int, inputs: str | None = None) -> suite.Case:
    return {"rows": rows, "cols": cols, **({"inputs": inputs} if inputs else {})}


def smoke_sizes(scope: Mapping[str, Any], strided: str) -> Iterator[suite.Case]:
    """`strided` holds the tensors that have a leading dimension."""
    width = span(scope)
    yield case(1, 1)
    # Enough rows for a kernel that gives each to one thread.
    yield case(tiling(scope.get("tile"), scope.get("block")).get("rows", width) + 1, 3)
    for cols in suite.around(width):
        yield case(3, cols)
    yield from strides.padded(case(3, width + 2), strided, "cols", scope)


def extended_sizes(scope: Mapping[str, Any], strided: str) -> Iterator[suite.Case]:
    width = span(scope)
    yield case(0, width)
    for cols in (2, *suite.around(scope["target"].wave_size), *suite.around(4 * width), _LONGEST):
        yield case(5, cols)
    for cols in (1, 2 * width):
        yield from strides.padded(case(17, cols), strided, "cols", scope)


def draw(
    own: Mapping[str, Pattern], inputs: str, rng: Generator, shape: Shape, dtype: DType
) -> Array:
    """One of a suite's `own` inputs, or any named pattern, in `dtype`."""
    suite.choose({**PATTERNS, **own}, "inputs", inputs)
    if inputs not in own:
        return generate(inputs, rng, shape, dtype)
    return np.zeros(shape, dtype) if 0 in shape else own[inputs](rng, shape, dtype).astype(dtype)


def spread(count: int, length: int) -> Array:
    """`count` indices from the last to the first, evenly apart."""
    return np.rint(np.linspace(length - 1, 0, count)).astype(int)


def with_nan(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """One NaN, of either sign, in every other row. The rows between must stay finite."""
    x = generate("random", rng, shape, dtype)
    spoilt = x[::2]
    count = len(spoilt)
    spoilt[np.arange(count), spread(count, shape[1])] = np.resize([np.nan, -np.nan], count)
    return x


def with_inf(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows with +Inf, with -Inf, with both and with neither."""
    x = generate("random", rng, shape, dtype)
    x[0::4, -1], x[1::4, 0] = np.inf, -np.inf
    x[2::4, 0], x[2::4, shape[1] // 2] = -np.inf, np.inf
    return x


def masks(rng: Generator, rows: int, cols: int) -> Array:
    """Masks of the tail, of the head, and at random. Each row keeps an element."""
    column, kept = np.arange(cols), rng.integers(cols, size=(rows, 1))
    kinds = column > kept, column < kept, (rng.random((rows, cols)) < 0.5) & (column != kept)
    return np.choose(np.arange(rows)[:, None] % 3, kinds)
