"""A GEMM in AMD assembly. The emulator runs its machine code, and checks each of its waits."""

from pytest_kernels import Kernel, Launch, cdiv, ops

assembly = Kernel(
    op=ops.gemm,
    source="asm_gemm.s",
    entry="asm_gemm",
    args="a, b, c, m, n, k",
    launch=lambda m, n, tile: Launch(grid=(cdiv(n, tile[1]), cdiv(m, tile[0])), block=256),
    archs=["gfx90a", "gfx94*", "gfx950"],
    smoke=dict(dtype="fp32", tile=(64, 64, 16)),
    extended={},
)
