"""Naming `ldx` and `ldy` in `args` adds a case with padded rows."""

from pytest_kernels import Kernel, Launch, cdiv, ops

transpose = Kernel(
    op=ops.transpose,
    source="transpose.hip",
    entry="transpose<{dtype}, {tile}, {block}>",
    args="x, y, rows, cols, ldx, ldy",
    launch=lambda rows, cols, tile, block: Launch(
        grid=(cdiv(cols, tile[1]), cdiv(rows, tile[0])), block=block
    ),
    smoke=dict(dtype=["fp32", "fp16"], tile=[(32, 32), (16, 64)], block=256),
    extended=dict(dtype=["fp64", "bf16", "int8"], tile=[(64, 64), (8, 8)]),
    # One bank of padding spreads a column of 32 rows over all the banks.
    budget=dict(
        bank_conflicts=lambda dtype, tile: 0 if (dtype, tile) == ("fp32", (32, 32)) else None
    ),
)
