"""y = the transpose of x, which has `rows` rows of `cols` elements."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.ops import elementwise, large, strides, suite
from pytest_kernels.spec.op import In, Op, Out

_USUAL_TILE = 32
_FEATURES = {**suite.FEATURES, **large.OFFSETS, **large.BATCH}
_SHAPES = {"x": ("batch", "rows", "cols"), "y": ("batch", "cols", "rows")}


def _tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    if extents := suite.extents(tile):
        return {"rows": extents[0], "cols": extents[:2][-1]}
    # A block of 32×8 threads usually moves a 32×32 tile. A side over 64 is just a thread count.
    side = max(suite.extents(block), default=0)
    return {"rows": side, "cols": side} if 0 < side <= 2 * _USUAL_TILE else {}


def _batch(batch: int) -> str | None:
    return None if batch == 1 else "batch"


def _case(rows: int, cols: int, **others: Any) -> suite.Case:
    return {"rows": max(rows, 1), "cols": max(cols, 1), **others}


def _arguments(base: suite.Case, used: Collection[str]) -> Iterator[suite.Case]:
    """Cases that vary the optional arguments which the kernel takes."""
    # The pads differ so that swapped strides fail, and are multiples of 16 to keep rows aligned.
    values = {"ldx": base["cols"] + 16, "ldy": base["rows"] + 48, "batch": 3}
    for group in (("ldx", "ldy"), ("batch",), values):
        if taken := {axis: values[axis] for axis in group if axis in used}:
            yield {**base, **taken}


def _needs(**axes: Any) -> Iterator[str]:
    yield from suite.needs(_FEATURES, "rows", "cols", "batch")(**axes)
    yield from large.needs(_SHAPES, axes)


@suite.cases
def _cases(
    tier: str,
    target: Target,
    dtype: str = "fp32",
    tile: Any = None,
    block: Any = None,
    **scope: Any,
) -> Iterator[suite.Case]:
    tiling = _tiling(tile, block)
    high, wide = (tiling.get(axis, _USUAL_TILE) for axis in ("rows", "cols"))
    longest = 2 * max(high, wide) + 3
    yield _case(1, 1)
    for offset in (-1, 0, 1):
        yield _case(high + offset, wide + offset)
    yield _case(longest, wide - 1)
    yield _case(high - 1, longest)
    # Whole tiles take a kernel's fast path. The matrix is not square, so swapped sizes fail there.
    yield _case(2 * high, (3 if 2 * high != 3 * wide else 5) * wide)
    # This size overflows a 16-bit index, and holds every code of a 16-bit type.
    yield _case(251, 263, inputs="wide")
    for inputs in suite.specials(suite.stored(dtype, target)):
        yield _case(high + 1, wide + 2, inputs=inputs)
    if wide < 3:
        # A single column, as above, would hide a wrong stride.
        yield _case(longest, 2)
    base = _case(high + 1, longest)
    yield from _arguments({axis: suite.size(axis, base, scope) for axis in base}, scope["used"])
    yield from strides.with_batch(("rows", "cols"), _SHAPES, scope)
    if tier == "extended":
        yield from ({"rows": 0, "cols": wide}, {"rows": high, "cols": 0})
        yield from (_case(1, 8 * wide + 1), _case(8 * high + 1, 1))
        yield from (_case(8 * high, 8 * wide), _case(1031, 517))
        yield from large.matrices(_SHAPES, {"rows": high, "cols": wide}, scope)


transpose = Op(
    name="transpose",
    tensors={
        "x": In(_batch, "rows", "cols", init=elementwise.init, pad=strides.padding("x", "cols")),
        "y": Out(_batch, "cols", "rows", pad=strides.padding("y", "rows")),
    },
    reference=lambda x: x.swapaxes(-1, -2),
    bound=lambda: 0.0,
    defaults={
        **elementwise.DEFAULTS,
        "ldx": lambda cols: cols,
        "ldy": lambda rows: rows,
        "batch": 1,
    },
    cases=_cases,
    features=_FEATURES,
    needs=_needs,
    tiling=_tiling,
)
