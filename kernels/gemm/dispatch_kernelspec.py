"""The GEMM dispatcher. Its host code picks the instance and the grid, so all share one build."""

from pytest_kernels import Kernel, KernelKey, ops


def key(tile, waves, warp_tile, persistent, target):
    signature = KernelKey.Signature(dtype_a="fp16", layout_b="c")
    algorithm = KernelKey.Algorithm(
        tile_shape=tile, wave_shape=waves, warp_tile_shape=warp_tile, persistent=persistent
    )
    return KernelKey(signature, algorithm, target.arch)


def args(
    tile, waves, warp_tile, persistent, target,
    a, b, c, lda, ldb, ldc, batch, m, n, k, alpha, beta, stream,
):  # fmt: skip
    identifier = key(tile, waves, warp_tile, persistent, target).encode_identifier()
    return identifier, (a, b, c, lda, ldb, ldc, batch, m, n, k, alpha, beta), stream


dispatched = Kernel(
    op=ops.gemm.using(dtype="fp16", layout="rcr"),
    source="dispatch.hip",
    host="dispatch_gemm",
    args=args,
    key=key,
    # The largest batch takes seconds to emulate, and the kernel's own specs run it.
    where=lambda batch: batch < 2**16,
    archs=["gfx90a", "gfx942", "gfx950"],
    smoke=[
        dict(tile=(16, 16, 16), waves=(1, 1, 1), warp_tile=(16, 16, 16), persistent=False),
        dict(tile=(32, 64, 16), waves=(1, 2, 1), warp_tile=(32, 32, 8), persistent=True),
    ],
    budget=dict(spills=0),
)
