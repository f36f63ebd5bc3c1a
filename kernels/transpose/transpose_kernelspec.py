"""A kernel that only moves data is held to exact results."""

from pytest_kernels import In, Kernel, Launch, Op, Out, Tolerance, cdiv

transpose = Kernel(
    op=Op(
        tensors={"x": In("rows", "cols", init="wide"), "y": Out("cols", "rows")},
        reference=lambda x: x.T,
        tiling=lambda tile: {"rows": tile[0], "cols": tile[1]},
    ),
    source="transpose.hip",
    entry="transpose<{dtype}, {tile}, {block}>",
    args="x, y, rows, cols",
    launch=lambda rows, cols, tile, block: Launch(
        grid=(cdiv(cols, tile[1]), cdiv(rows, tile[0])), block=block
    ),
    tolerance=Tolerance(ulps=0),
    smoke=dict(
        dtype=["fp32", "fp16", "bf16"],
        tile=[(32, 32), (16, 64)],
        block=256,
        rows=[1, 65],
        cols=[1, 64, 131],
    ),
    extended=dict(tile=[(32, 32), (16, 64), (64, 64), (8, 8)], rows=[0, 65, 256], cols=[63, 515]),
)
