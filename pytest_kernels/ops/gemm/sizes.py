"""Derives a GEMM's cases from its tile."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from pytest_kernels.check.formats import is_integer
from pytest_kernels.device.archs import EMULATED_CUS
from pytest_kernels.ops import large, strides, suite
from pytest_kernels.ops.gemm import epilogues
from pytest_kernels.ops.gemm.layouts import row_length, shapes

Tile = tuple[int, int, int]

# The tile assumed if the spec gives none. Its cases also cross the edges of smaller tiles.
_DEFAULT_TILE = (32, 32, 16)
_DEFAULT_STAGES = 2
_WIDEST_SQUARE_BLOCK = 32
_LONG = 1024


def _tile(tile: Any, block: Any) -> Tile | None:
    extents = suite.extents(tile)
    if not extents:
        # A `block` is (x, y) with x along n, the side of a square, or, if large, a thread count.
        extents = suite.extents(block)[1::-1]
        if len(extents) == 1 and extents[0] > _WIDEST_SQUARE_BLOCK:
            return None
    if len(extents) == 1:
        return extents[0], extents[0], extents[0]
    if len(extents) == 2:
        return extents[0], extents[1], max(min(*extents, 32), 8)
    return (extents[0], extents[1], extents[2]) if extents else None


def tiling(tile: Any = None, block: Any = None) -> dict[str, int]:
    return dict(zip("mnk", _tile(tile, block) or (), strict=False))


def _case(m: int, n: int, k: int, **others: Any) -> suite.Case:
    return {"m": max(m, 1), "n": max(n, 1), "k": max(k, 1), **others}


def _smoke_sizes(tile: Tile, stages: int, splits: int) -> Iterator[suite.Case]:
    m, n, k = tile
    yield _case(1, 1, 1)
    for offset in (-1, 0, 1):
        yield _case(m + offset, n + offset, k + offset)
    yield _case(max(2 * m, n, k) + 3, n + 1, k - 1)
    yield _case(m + 1, max(2 * n, m, k) + 3, 2 * k)
    yield from suite.in_both_orders({"m": m + 1, "n": n + 1, "k": k + 1})
    # These tiles outnumber the emulator's compute units, so a persistent block takes several.
    yield _case(3 * m + 1, 2 * n + 1, k + 1)
    # A pipeline ends differently for each count of K tiles, up to twice its depth.
    for tiles in range(3, 2 * stages + 2):
        yield _case(m, n, tiles * k)
        yield _case(m - 1, n, (tiles - 1) * k + k // 2 + 1)
    if splits > 1:
        yield _case(m + 1, n, splits * k)
        yield _case(m, n + 1, (2 * splits + 1) * k + 1, inputs="integers")
    long = max(_LONG, 8 * k) + k + 3
    yield _case(7, 5, long)
    yield _case(5, 7, long, inputs="positive")


def _extended_sizes(tile: Tile) -> Iterator[suite.Case]:
    m, n, k = tile
    for empty in "mnk":
        yield {**_case(m, n, k), empty: 0}
    yield _case(1, 3 * n + 1, k + 1)
    yield _case(3 * m + 1, 1, k + 1)
    yield _case(m + 1, n + 1, 1)
    yield _case(4 * m, 3 * n, 8 * k)
    yield _case(9 * m + 1, 5 * n - 1, k + 3)
    yield _case(5, 7, 4 * _LONG + 1)
    yield _case(5, 7, 4 * _LONG + 1, inputs="integers")


def _hard_inputs(tile: Tile, axes: Mapping[str, Any]) -> Iterator[suite.Case]:
    m, n, k = tile
    a, b, c = (
        suite.stored(axes.get(f"{name}_dtype", axes.get("dtype", "fp32")), axes["target"])
        for name in "abc"
    )
    yield _case(m + 2, n - 1, 2 * k + 1, inputs="integers")
    if any(map(is_integer, (a, b, c))):
        if c.itemsize >= 4:
            # Sums of 8-bit products exceed 2²⁴ here, beyond which fp32 cannot hold every integer.
            yield _case(3, 5, 2 * _LONG + 3, inputs="positive")
        return
    if c == np.float16 and axes.get("epilogue", "none") == "none":
        yield _case(3, 5, max(k, 16) + 1, inputs="overflow")
    yield _case(max(m - 1, 3), n - 1, k + 2, inputs="scaled")
    # gelu and silu get no Inf, because their result for -Inf depends on how they are written.
    smooth = any(step.roundings > 1 for step in epilogues.steps(axes.get("epilogue", "none")))
    for inputs in suite.specials(a, c):
        if not (inputs == "inf" and smooth):
            yield _case(max(m - 1, 3), max(n - 1, 3), k + 2, inputs=inputs)
    for name, dtype in (("a", a), ("b", b)):
        if dtype.itemsize == 1:
            # The 256 codes fill 16 × 16 elements. A sparse matrix is half zeros, so it needs more.
            side = 32 if axes.get("sparse") else 16
            yield _case(16, side, side, inputs=f"codes_{name}")


def _arguments(
    tile: Tile, used: Collection[str], given: Collection[str], axes: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Cases that vary the optional arguments which the kernel takes."""
    m, n, k = tile
    base = _case(m + 1, n + 2, k + 3)
    whole = is_integer(suite.stored(axes.get("c_dtype", axes.get("dtype", "fp32")), axes["target"]))
    sized = {**axes, **{axis: size for axis, size in base.items() if axis not in given}}
    # The pads differ so that swapped strides fail, and are multiples of 16 to keep rows aligned.
    pads = {"lda": 16, "ldb": 32, "ldc": 48}
    groups: list[suite.Case] = [
        {"alpha": 2 if whole else suite.INEXACT},
        {"alpha": 3 if whole else 0.75, "beta": 2 if whole else -1.25},
        {"batch": 3},
        {name: row_length(sized, name[-1]) + pad for name, pad in pads.items()},
    ]
    taken = [{axis: group[axis] for axis in group if axis in used} for group in groups]
    for group in filter(None, taken):
        yield {**base, **group}
    if "batch" in used:
        # `base` has two tiles each way, which hides a batch stride made of the wrong tile counts.
        yield _case(m + 1, 2 * n + 2, k - 3, batch=2)
    if "beta" in used:
        # Kernels often have fast paths for alpha = 1 and for beta = 1.
        yield {**base, "beta": groups[1]["beta"]}
        yield {**base, **taken[0], "beta": 1}
    if any(taken):
        yield {**base, **{axis: value for group in taken for axis, value in group.items()}}


@suite.cases
def cases(
    tier: str, given: Collection[str], used: Collection[str] = (), stages: Any = None, **axes: Any
) -> Iterator[suite.Case]:
    own_tile = _tile(axes.get("tile"), axes.get("block"))
    tile = own_tile or _DEFAULT_TILE
    depth = max(suite.extents(stages), default=_DEFAULT_STAGES)
    yield from _smoke_sizes(tile, depth, axes.get("split_k", 1))
    if axes.get("persistent") and (cus := axes["target"].cus) > EMULATED_CUS:
        yield _case(cus // 3 * tile[0] + 1, 2 * tile[1] + 1, tile[2] + 1)
    if not own_tile:
        yield _case(131, 133, 67)
    yield from _hard_inputs(tile, axes)
    scope, matrices = {**axes, "given": given, "used": used}, shapes(axes.get("layout", "rrr"))
    yield from strides.with_batch("mnk", matrices, scope)
    yield from _arguments(tile, used, given, axes)
    if tier == "extended":
        yield from _extended_sizes(tile)
        yield from large.matrices(matrices, dict(zip("mnk", tile, strict=True)), scope)
