"""The GEMM for MFMA and tensor cores. Its four specs differ in how operands and sums are kept."""

from pytest_kernels import Kernel, KernelKey, Launch, cdiv, ops

DTYPES = ["fp16", "bf16", "fp8", "bf8"]
LAYOUTS = ["rrr", "rcr", "ccr", "crr"]
# Each epilogue's elementwise op, and its number of D tensors.
EPILOGUES = {
    "none": ("PassThrough", 0),
    "relu": ("Relu", 0),
    "add_add_relu": ("Relu", 2),
    "add_mul": ("AddMultiply", 2),
}

SMALL = dict(tile=(32, 32, 32), waves=(2, 1, 1), warp_tile=(16, 16, 32))
MEDIUM = dict(tile=(64, 64, 32), waves=(2, 2, 1), warp_tile=(32, 32, 16))
LARGE = dict(tile=(256, 256, 32), waves=(2, 2, 1), warp_tile=(32, 32, 16))
# In these, a wave takes two warp tiles along K, and two along M or N.
TWO_ROWS = dict(tile=(32, 32, 64), waves=(1, 2, 1), warp_tile=(16, 16, 32))
TWO_COLS = dict(tile=(32, 32, 64), waves=(2, 1, 1), warp_tile=(16, 16, 32))
# TALL and WIDE use the instructions with the shortest K, which take only 16-bit types.
TALL = dict(tile=(96, 32, 24), waves=(3, 1, 1), warp_tile=(32, 32, 8))
WIDE = dict(tile=(16, 128, 32), waves=(1, 4, 1), warp_tile=(16, 16, 16))
# These warp tiles are long enough along K for the sparse instructions of 8-bit types.
DEEP_16 = dict(tile=(16, 32, 64), waves=(1, 2, 1), warp_tile=(16, 16, 64))
DEEP_32 = dict(tile=(32, 32, 64), waves=(1, 1, 1), warp_tile=(32, 32, 32))


def axes(dtype, shape, **others):
    usual = dict(layout="rcr", pipeline="compv3", stages=2, epilogue="none", persistent=False)
    return {"dtype": dtype, **shape, **usual, **others}


def mem(stages):
    return dict(pipeline="mem", stages=stages)


def launch(m, n, batch, tile, waves, split_k, persistent, target):
    jobs = batch * cdiv(m, tile[0]) * cdiv(n, tile[1]) * split_k
    threads = target.wave_size * waves[0] * waves[1]
    return Launch(grid=min(jobs, target.cus) if persistent else jobs, block=threads)


def where(batch, dtype, tile, stages):
    """A batch of 65,543 takes seconds to emulate, so only two instances with small tiles run it."""
    return batch < 2**16 or (dtype == "fp16" and tile[:2] == (32, 32) and stages <= 4)


def key(
    dtype, c_dtype, layout, epilogue, split_k, sparse,
    tile, waves, warp_tile, pipeline, stages, persistent, preshuffle, target,
):  # fmt: skip
    op, d_tensors = EPILOGUES[epilogue]
    signature = KernelKey.Signature(
        dtype_a=dtype,
        dtype_c=c_dtype,
        layout_a=layout[0],
        layout_b=layout[1],
        split_k=split_k,
        elementwise_op=op,
        num_d_tensors=d_tensors,
        structured_sparsity=sparse,
    )
    algorithm = KernelKey.Algorithm(
        tile_shape=tile,
        wave_shape=waves,
        warp_tile_shape=warp_tile,
        # A key has no field for the stages, so they go in the pipeline's name.
        pipeline=f"mem{stages}" if pipeline == "mem" else pipeline,
        persistent=persistent,
        preshuffle=preshuffle,
    )
    return KernelKey(signature, algorithm, target.arch)


def mfma_gemm(args, smoke, extended, **defaults):
    return Kernel(
        op=ops.gemm.using(c_dtype=lambda dtype: "bf16" if dtype == "bf16" else "fp16", **defaults),
        source="mfma_gemm.hip",
        entry="mfma_gemm<Tiling<{dtype}, Shape<{tile}>, Shape<{waves}>, Shape<{warp_tile}>>, "
        "{c_dtype}, Layout::{layout}, pipeline::{pipeline}<{stages}>, epilogue::{epilogue}, "
        "{split_k}, {persistent}, {sparse}, {preshuffle}>",
        args=args,
        launch=launch,
        key=key,
        where=where,
        archs=["gfx90a", "gfx942", "gfx950", "sm_8*", "sm_9*", "sm_1*"],
        smoke=smoke,
        extended=extended,
    )


dense = mfma_gemm(
    lambda a, lda, b, ldb, c, d, ldc, batch, m, n, k, alpha, beta:
        ((a, lda), (b, ldb), c, d, ldc, batch, m, n, k, alpha, beta),
    smoke=[
        axes("fp16", MEDIUM, layout="rrr", epilogue="add_add_relu"),
        axes("bf16", SMALL, layout="ccr", epilogue="add_mul", persistent=True, **mem(3)),
        axes("fp8", SMALL, layout="crr"),
    ],
    extended=[
        axes(DTYPES, MEDIUM),
        axes("fp16", LARGE, epilogue="relu", persistent=True),
        axes("bf16", TALL, layout="crr", epilogue="add_mul"),
        axes("fp16", WIDE, layout="ccr"),
        *(axes(DTYPES[s % 4], SMALL, layout=LAYOUTS[s // 2 - 1], **mem(s)) for s in range(2, 9)),
    ],
)  # fmt: skip

split = mfma_gemm(
    lambda a, lda, b, ldb, c, ldc, batch, m, n, k, alpha:
        ((a, lda), (b, ldb), c, None, ldc, batch, m, n, k, alpha, 0),
    reduction="atomic",
    smoke=axes("fp16", SMALL, split_k=4),
    extended=[
        axes("bf16", MEDIUM, split_k=2, layout="rrr", **mem(2)),
        axes("fp8", SMALL, split_k=3, persistent=True),
    ],
)  # fmt: skip

preshuffled = mfma_gemm(
    lambda a, lda, b_shuffled, c, d, ldc, batch, m, n, k, alpha, beta:
        ((a, lda), (b_shuffled,), c, d, ldc, batch, m, n, k, alpha, beta),
    preshuffle=True,
    smoke=axes("bf8", TWO_COLS),
    extended=[axes("fp16", MEDIUM, persistent=True), axes("bf16", WIDE, layout="crr", **mem(3))],
)  # fmt: skip

sparse = mfma_gemm(
    lambda a_values, a_indices, b, ldb, c, d, ldc, batch, m, n, k, alpha, beta:
        ((a_values, a_indices), (b, ldb), c, d, ldc, batch, m, n, k, alpha, beta),
    sparse=True,
    smoke=axes("fp16", TWO_ROWS),
    extended=[
        axes(DTYPES, DEEP_32),
        axes(["bf16", "fp8", "bf8"], DEEP_16, layout="rrr", **mem(2)),
    ],
)  # fmt: skip
