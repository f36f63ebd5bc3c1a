"""Specs for rocprim.hip, which test_rocprim.py runs. Inputs are small integers: sums are exact."""

import numpy as np

from pytest_kernels import In, Kernel, Launch, Op, Out, Tolerance

BLOCK, ITEMS = 128, 256


def spec(entry, reference, smoke, n=ITEMS, y=None, args="x, y", low=-20, **keywords):
    x = In(n, init=lambda rng, shape: rng.integers(low, low + 41, shape))
    return Kernel(
        op=Op(tensors={"x": x, "y": y or Out(n)}, reference=reference),
        source="rocprim.hip",
        entry=entry,
        args=args,
        launch=Launch(1, BLOCK),
        tolerance=Tolerance(ulps=0),
        smoke=smoke,
        **keywords,
    )


def fits(lanes, target):
    return lanes <= target.wave_size


GROUPS = [
    dict(dtype="int32", lanes=[8, 32, 64]),
    dict(dtype="fp64", lanes=[32, 64]),
]
warp_sum = spec(
    "warp_sum<{dtype}, {lanes}>",
    lambda x, lanes, valid: x.reshape(-1, lanes)[:, :valid].sum(axis=1),
    [{**group, "valid": [5, 64]} for group in GROUPS],
    n=BLOCK,
    y=Out(lambda lanes: BLOCK // lanes),
    args="x, y, valid",
    where=fits,
)
warp_prefix = spec(
    "warp_prefix<{dtype}, {lanes}>",
    lambda x, lanes: x.reshape(-1, lanes).cumsum(axis=1).ravel(),
    GROUPS,
    n=BLOCK,
    where=fits,
)
warp_order = spec(
    "warp_order<{dtype}, {lanes}>",
    lambda x, lanes: np.sort(x.reshape(-1, lanes)).ravel(),
    GROUPS,
    n=BLOCK,
    where=fits,
)
block_sum = spec(
    "block_sum<{dtype}, block_reduce_algorithm::{algorithm}>",
    lambda x: x.sum(keepdims=True),
    dict(dtype=["int64", "fp32"], algorithm=["using_warp_reduce", "raking_reduce"]),
    y=Out(1),
)
block_prefix = spec(
    "block_prefix<{dtype}, block_scan_algorithm::{algorithm}>",
    lambda x: x.cumsum() - x,
    dict(dtype=["int16", "fp32"], algorithm=["using_warp_scan", "reduce_then_scan"]),
)
block_order = spec("block_order<{dtype}>", lambda x: np.sort(x), dict(dtype="fp32"), n=BLOCK)
radix_order = spec(
    "radix_order<{dtype}>",
    lambda x: np.argsort(x, kind="stable"),
    dict(dtype=["int8", "fp32"]),
    y=Out(ITEMS, dtype="int32"),
)
reverse_stripes = spec(
    "reverse_stripes<{dtype}>",
    lambda x: x.reshape(-1, BLOCK).T.ravel()[::-1],
    dict(dtype=["int8", "fp64"], barrier=True),
    args="x, y, barrier",
)
count = spec(
    "count<block_histogram_algorithm::{algorithm}>",
    lambda x: np.bincount(x.astype(int), minlength=BLOCK),
    dict(dtype="uint8", algorithm=["using_atomic", "using_sort"]),
    y=Out(BLOCK, dtype="uint32"),
    low=7,
)
copy = spec(
    "copy<{dtype}, block_load_method::block_load_{how}, block_store_method::block_store_{how}>",
    lambda x: x,
    dict(dtype="int16", how=["vectorize", "transpose", "warp_transpose"], n=[77, ITEMS]),
    n="n",
    args="x, y, n",
)
