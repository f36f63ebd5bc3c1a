"""Sizes and inputs for the suites that work along each row of a `rows` × `cols` matrix."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType
from pytest_kernels.check.input_patterns import PATTERNS, Pattern, Shape, generate
from pytest_kernels.ops import large, strides, suite
from pytest_kernels.spec.op import In, Out

# This row length is well past 2048, where adding 1 no longer changes an fp16 sum.
_LONG = 4099
# The longest row still fits in LDS as fp32, for kernels that keep a whole row there.
_LONGEST = 10_007

# The output of the suites that write one row for each input row.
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
    """The number of a row's elements that a block handles at a time."""
    return tiling(scope.get("tile"), scope.get("block")).get("cols", suite.span())


def long(scope: Mapping[str, Any]) -> int:
    return max(_LONG, 4 * span(scope) + 3)


def case(rows: int, cols: int, inputs: str | None = None) -> suite.Case:
    return {"rows": rows, "cols": cols, **({"inputs": inputs} if inputs else {})}


def _shapes(strided: str) -> strides.Shapes:
    return dict.fromkeys(strided, ("rows", "cols"))


def _height(scope: Mapping[str, Any]) -> int:
    """The most rows that a block handles. Without a tile's rows, each thread may handle one."""
    return tiling(scope.get("tile"), scope.get("block")).get("rows", span(scope))


def needs(features: Collection[str], strided: str) -> Callable[..., Iterator[str]]:
    def needed(**axes: Any) -> Iterator[str]:
        yield from suite.needs(features, "rows", "cols")(**axes)
        yield from large.needs(_shapes(strided), axes)

    return needed


def smoke_sizes(scope: Mapping[str, Any], strided: str) -> Iterator[suite.Case]:
    """Yield the smoke sizes. Each letter of `strided` is a tensor with a leading dimension."""
    width = span(scope)
    yield case(1, 1)
    # This case fills more than one block. Some case must also have more rows than columns.
    yield case(_height(scope) + 1, 3)
    if _height(scope) < 3:
        yield case(5, 3)
    for cols in suite.around(width):
        yield case(3, cols)
    yield from strides.in_both_orders(case(3, width + 2), case(5, 3), _shapes(strided), scope)


def extended_sizes(scope: Mapping[str, Any], strided: str) -> Iterator[suite.Case]:
    width, shapes = span(scope), _shapes(strided)
    yield case(0, width)
    for cols in (2, *suite.around(scope["target"].wave_size), *suite.around(4 * width), _LONGEST):
        yield case(5, cols)
    for cols in (1, 2 * width) if strides.taken(shapes, scope) else ():
        yield strides.padded(case(17, cols), shapes, scope)
    yield from large.offsets(
        shapes, lambda _, rows: case(rows, 19), {"rows": _height(scope)}, scope
    )


def draw(
    own: Mapping[str, Pattern], inputs: str, rng: Generator, shape: Shape, dtype: DType
) -> Array:
    """Generate one of a suite's `own` inputs, or any named pattern, in `dtype`."""
    suite.choose({**PATTERNS, **own}, "inputs", inputs)
    if inputs not in own:
        return generate(inputs, rng, shape, dtype)
    return np.zeros(shape, dtype) if 0 in shape else own[inputs](rng, shape, dtype).astype(dtype)


def spread(count: int, length: int) -> Array:
    """`count` evenly spaced indices, from the last of `length` elements to the first."""
    return np.rint(np.linspace(length - 1, 0, count)).astype(int)


def with_nan(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows of which every other one holds a NaN of either sign. The others must stay finite."""
    x = generate("random", rng, shape, dtype)
    nan_rows = x[::2]
    count = len(nan_rows)
    nan_rows[np.arange(count), spread(count, shape[1])] = np.resize([np.nan, -np.nan], count)
    return x


def with_inf(rng: Generator, shape: Shape, dtype: DType) -> Array:
    """Rows with +Inf, with -Inf, with both and with neither."""
    x = generate("random", rng, shape, dtype)
    x[0::4, -1], x[1::4, 0] = np.inf, -np.inf
    x[2::4, 0], x[2::4, shape[1] // 2] = -np.inf, np.inf
    return x


def masks(rng: Generator, rows: int, cols: int) -> Array:
    """Masks that hide a row's tail, its head or random elements, but never the whole row."""
    column, kept = np.arange(cols), rng.integers(cols, size=(rows, 1))
    kinds = column > kept, column < kept, (rng.random((rows, cols)) < 0.5) & (column != kept)
    return np.choose(np.arange(rows)[:, None] % 3, kinds)
