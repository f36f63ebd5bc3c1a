"""`ops.gemm` for Stream-K: a workspace, each tile's writers, and sizes that suit the GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from streamk_partition import Partition

from pytest_kernels import Scratch, cdiv, ops

Tile = tuple[int, int, int]

# Maps the number of workers to the tile counts along m, n and k. A half is a partial tile.
SCHEDULES: dict[str, Callable[[int], tuple[float, float, float]]] = {
    # Data-parallel only
    "dp": lambda workers: (2, workers, 2),
    "dp_short_k": lambda workers: (0.5, 2.5, 0.5),
    "dp_one_short": lambda workers: (1, 1, workers - 1),
    # Streamed only
    "sk_1": lambda workers: (1, 1, 2 * workers + 3),
    "sk_4": lambda workers: (2, 2, workers + 1),
    "sk_21": lambda workers: (3, 7, cdiv(workers, 21) + 2),
    "sk_ragged": lambda workers: (0.5, 2.5, workers - 0.5),
    "sk_odd": lambda workers: (1.5, 0.5, workers + 1.5),
    "sk_long": lambda workers: (0.5, 2, 9 * workers - 1.5),
    # Both
    "both": lambda workers: (2 * workers + 1, 1, 3),
    "both_ragged": lambda workers: (2.5, workers + 0.5, 1.5),
}


def _size(dimension: int) -> Callable[..., int]:
    def size(schedule: str, tile: Tile, workers: int) -> int:
        tiles = SCHEDULES[schedule](workers)[dimension]
        # A partial tile gets an odd size, so that its edge also splits a vector load.
        return int(tiles * tile[dimension]) + bool(tiles % 1)

    return size


def _writers(
    reduction: str, m: int, n: int, k: int, tile: Tile, workers: int
) -> NDArray[np.int16] | int:
    """For each element of c, the number of partial sums that are added in c's own type."""
    if reduction != "atomic":
        return 1
    partition = Partition.of(m, n, k, tile, workers)
    counts = np.array([partition.writers(each) for each in range(partition.tiles)], np.int16)
    by_tile = counts.reshape(cdiv(m, tile[0]), cdiv(n, tile[1]))
    return by_tile.repeat(tile[0], axis=0).repeat(tile[1], axis=1)[:m, :n]


_gemm = ops.gemm.using(
    c_dtype=lambda dtype: "bf16" if dtype == "bf16" else "fp16", writers=_writers
)

# This op runs the sizes and hard inputs of `ops.gemm`.
any_size = replace(
    _gemm,
    tensors={
        **_gemm.tensors,
        "partials": Scratch("workers", lambda tile: tile[0] * tile[1], dtype="fp32"),
        "flags": Scratch("workers", dtype="int32", init="zero"),
    },
    defaults={"workers": lambda target: target.cus, **_gemm.defaults},
)

# This op runs the sizes that the axis `schedule` names, so that ids are the same on every GPU.
scheduled = replace(
    any_size,
    cases=None,
    defaults={
        "workers": any_size.defaults["workers"],
        **{axis: _size(dimension) for dimension, axis in enumerate("mnk")},
        **_gemm.defaults,
    },
)
