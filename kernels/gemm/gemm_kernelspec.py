"""The suite varies the strides, `alpha` and `beta`, because `args` names them."""

from pytest_kernels import Kernel, Launch, cdiv, ops

tiled = Kernel(
    op=ops.gemm,
    source="gemm.hip",
    entry="gemm<{dtype}, {tile}>",
    args="a, b, c, m, n, k, lda, ldb, ldc, alpha, beta",
    launch=lambda m, n, tile: Launch(grid=(cdiv(n, tile[1]), cdiv(m, tile[0])), block=(16, 16)),
    smoke=dict(dtype=["fp32", "fp16", "bf16"], tile=[(16, 16, 16), (32, 64, 8)]),
    extended=dict(tile=[(16, 16, 16), (32, 64, 8), (64, 64, 16), (128, 32, 32)]),
    budget=dict(spills=0),
)
