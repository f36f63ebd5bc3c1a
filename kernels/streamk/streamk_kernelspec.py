"""Stream-K's specs: one for each reduction, one for `mem`, one with two launches, two extended."""

import numpy as np
from streamk_op import SCHEDULES, any_size, scheduled
from streamk_partition import Partition

from pytest_kernels import Kernel, KernelKey, Launch

REDUCTIONS = ["atomic", "linear", "tree"]
DTYPES = ["fp16", "bf16", "fp8", "bf8"]
LAYOUTS = ["rcr", "rrr", "ccr", "crr"]

SMALL = dict(tile=(16, 32, 32), waves=(1, 2, 1), warp_tile=(16, 16, 32))
# Each wave has two warp tiles, so a partial sum in the workspace has two parts.
TWO_PARTS = SMALL | dict(tile=(32, 32, 32))
MEDIUM = dict(tile=(64, 32, 32), waves=(2, 1, 1), warp_tile=(16, 16, 32))
LARGE = dict(tile=(128, 128, 32), waves=(2, 2, 1), warp_tile=(32, 32, 16))


def key(
    dtype, c_dtype, layout, tile, waves, warp_tile, pipeline, stages, reduction, persistent, target
):
    return KernelKey(
        KernelKey.Signature(dtype_a=dtype, dtype_c=c_dtype, layout_a=layout[0], layout_b=layout[1]),
        KernelKey.Algorithm(
            tile_shape=tile,
            wave_shape=waves,
            warp_tile_shape=warp_tile,
            pipeline=f"{pipeline}<{stages}>",
            epilogue=f"streamk_{reduction}",
            persistent=persistent,
        ),
        target.arch,
    )


def arguments(a, lda, b, ldb, c, ldc, m, n, k, workers, partials, flags):
    return (a, lda), (b, ldb), c, ldc, m, n, k, workers, (partials, flags)


def launch(m, n, k, tile, waves, workers, persistent, target):
    grid = Partition.of(m, n, k, tile, workers).grid(persistent)
    return Launch(grid=grid, block=target.wave_size * waves[0] * waves[1])


def launch_twice(
    gpu, kernel, a, b, c, m, n, k, lda, ldb, ldc, tile, waves, workers, persistent, partials, flags
):
    """Launch twice. The first multiplies zeros, so reusing its partial sums gives a wrong c."""
    shape = launch(m, n, k, tile, waves, workers, persistent, gpu.target)
    for left, result in ((np.zeros(a.shape, a.dtype), gpu.out(c.shape, c.dtype)), (a, c)):
        values = arguments(left, lda, b, ldb, result, ldc, m, n, k, workers, partials, flags)
        kernel.launch(*values, grid=shape.grid, block=shape.block)


def streamk(op=scheduled, run=None, **tiers):
    return Kernel(
        op=op,
        source="streamk.hip",
        entry="streamk<Tiling<{dtype}, Shape<{tile}>, Shape<{waves}>, Shape<{warp_tile}>>, "
        "{c_dtype}, Layout::{layout}, pipeline::{pipeline}<{stages}>, Reduction::{reduction}, "
        "{persistent}>",
        key=key,
        archs=["gfx90a", "gfx942", "gfx950", "sm_8*", "sm_9*", "sm_1*"],
        marks=["streamk"],
        **(dict(run=run) if run else dict(args=arguments, launch=launch)),
        **tiers,
    )


def instances(reduction, others=False):
    """Yield one instance per dtype, varying layout and persistence. `others` shifts the pairing."""
    for index, dtype in enumerate(DTYPES):
        turn = index + REDUCTIONS.index(reduction) + others
        yield dict(
            reduction=reduction,
            dtype=dtype,
            layout=LAYOUTS[(turn + others) % 4],
            **SMALL,
            pipeline="compv3",
            stages=2,
            persistent=turn % 2 == 1,
        )


def one_of(reduction, dtype, **changes):
    return next(each for each in instances(reduction) if each["dtype"] == dtype) | changes


def smoke_suite(reduction):
    # The bound of an atomic sum is wide, but small integers add up exactly.
    exact = dict(schedule=["sk_1", "both_ragged"], inputs="integers")
    return streamk(
        smoke=[
            *({**each, "schedule": list(SCHEDULES)} for each in instances(reduction)),
            one_of(reduction, "fp16", **exact),
            # The rows of c are padded by more than a tile.
            one_of(reduction, "fp16", schedule=["sk_ragged", "both"], ldc=128),
        ]
    )


def with_mem(stages):
    reduction, dtype = REDUCTIONS[stages % 3], DTYPES[stages % 4]
    schedules = ["dp", "sk_21", "both_ragged", "sk_long"]
    return one_of(reduction, dtype, pipeline="mem", stages=stages, schedule=schedules)


atomic = smoke_suite("atomic")
linear = smoke_suite("linear")
tree = smoke_suite("tree")
mem = streamk(smoke=[with_mem(2), with_mem(3), with_mem(4) | TWO_PARTS])

second_launch = streamk(
    run=launch_twice,
    smoke=[
        one_of(reduction, dtype, schedule=["sk_odd", "both_ragged"])
        for reduction in ("linear", "tree")
        for dtype in ("fp16", "bf16")
    ],
    extended=dict(schedule=list(SCHEDULES)),
)

extended = streamk(
    extended=[
        *(
            {**each, "schedule": list(SCHEDULES)}
            for reduction in REDUCTIONS
            for each in instances(reduction, others=True)
        ),
        *map(with_mem, range(5, 9)),
        one_of("atomic", "bf8", **MEDIUM, schedule=list(SCHEDULES)),
        one_of("linear", "bf16", **MEDIUM, schedule=list(SCHEDULES)),
        one_of("tree", "fp16", **LARGE, schedule=["sk_1", "sk_ragged", "both_ragged"]),
        # These cases have fewer workers than compute units, including counts that are odd.
        *(one_of(each, "fp16", workers=[1, 3, 7], schedule=list(SCHEDULES)) for each in REDUCTIONS),
    ]
)

any_gemm = streamk(
    any_size, extended=[one_of("atomic", "fp16"), one_of("linear", "fp8"), one_of("tree", "bf16")]
)
