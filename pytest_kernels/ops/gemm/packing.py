"""Operands as matrix cores take them: a 2:4 sparse `a`, compressed, and a preshuffled `b`.

Each tensor here is empty unless its axis, `sparse` or `preshuffle`, is true.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array
from pytest_kernels.device.launch import cdiv
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import suite
from pytest_kernels.ops.gemm.layouts import oriented


def _grouped(values: Array, size: int) -> Array:
    """Split the last dimension into groups of `size`, padding the last group with zeros."""
    *outer, length = values.shape
    groups = cdiv(length, size)
    padded = np.zeros((*outer, groups * size), values.dtype)
    padded[..., :length] = values
    return padded.reshape(*outer, groups, size)


def _ungrouped(groups: Array) -> Array:
    return groups.reshape(*groups.shape[:-2], groups.shape[-2] * groups.shape[-1])


def _best_two(scores: Array) -> Array:
    """The positions, in ascending order, of the two highest scores in each group of four."""
    return np.sort(np.argsort(-_grouped(scores, 4), kind="stable")[..., :2])


def two_of_four(a: Array, rng: Generator) -> Array:
    """Mask two random elements of every four to keep, preferring NaN, Inf and nonzero values."""
    scores = rng.random(a.shape) + (a != 0) + 2 * ~np.isfinite(a)
    # Kernels most often drop the last term of K, so that term is always kept.
    scores[..., -1:] += 4
    kept = np.zeros_like(_grouped(scores, 4), bool)
    np.put_along_axis(kept, _best_two(scores), True, -1)
    return _ungrouped(kept)[..., : a.shape[-1]]


def values_length(sparse: bool, k: int) -> int:
    return 2 * cdiv(k, 4) if sparse else 0


def indices_length(sparse: bool, k: int) -> int:
    return cdiv(k, 8) if sparse else 0


def _places(a: Array) -> Array:
    return _best_two((a != 0).astype(int))


def a_values(sparse: bool, a: Array, layout: str) -> Array | int:
    if not sparse:
        return 0
    a = oriented(a, layout, "a")
    return _ungrouped(np.take_along_axis(_grouped(a, 4), _places(a), -1))


def a_indices(sparse: bool, a: Array, layout: str) -> Array | int:
    if not sparse:
        return 0
    # K is padded to whole index bytes first, so that padding groups also get two distinct indices.
    places = _places(_ungrouped(_grouped(oriented(a, layout, "a"), 8)))
    packed: Array = (_grouped(_ungrouped(places), 4) << np.arange(0, 8, 2)).sum(-1)
    return packed


def _fragments(warp_tile: Any, target: Any) -> tuple[int, int, int]:
    """A warp tile's extents along n and k, and the elements that each lane holds."""
    extents = suite.extents(warp_tile)
    lanes = target.wave_size
    if len(extents) != 3 or lanes % extents[1] or extents[1] * extents[2] % lanes:
        raise SpecError(
            f"`preshuffle` needs an axis `warp_tile`, (m, n, k), whose n × k elements of `b` "
            f"divide among {lanes} lanes, as in (16, 16, 32); it is {warp_tile!r}"
        )
    return extents[1], extents[2], extents[1] * extents[2] // lanes


def shuffled_length(preshuffle: bool, n: int, k: int, target: Any, warp_tile: Any = None) -> int:
    if not preshuffle:
        return 0
    width, depth, _ = _fragments(warp_tile, target)
    return cdiv(n, width) * width * cdiv(k, depth) * depth


def b_shuffled(
    preshuffle: bool,
    b: Array,
    layout: str,
    shape: tuple[int, ...],
    target: Any,
    warp_tile: Any = None,
) -> Array | int:
    if not preshuffle:
        return 0
    width, depth, per_lane = _fragments(warp_tile, target)
    columns = _ungrouped(_grouped(oriented(b, layout, "b").swapaxes(-1, -2), depth))
    # The shape of `tiles` is [k / per_lane][per_lane][n / width][width].
    tiles = _grouped(np.moveaxis(_grouped(columns, per_lane), -3, -1), width)
    shuffled: Array = np.einsum("...keNn->...Nkne", tiles)
    return shuffled.reshape(shape)
