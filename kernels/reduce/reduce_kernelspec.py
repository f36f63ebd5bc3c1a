"""An op that states its own error bound is checked more tightly than by default."""

import numpy as np

from pytest_kernels import In, Kernel, Launch, Op, Out

FP32_ROUNDING = 2.0**-24

row_sum = Kernel(
    op=Op(
        tensors={"x": In("rows", "cols", init=lambda inputs: inputs), "y": Out("rows")},
        reference=lambda x: x.sum(axis=1),
        # The worst case of an fp32 sum in any order.
        bound=lambda x, cols: cols * FP32_ROUNDING * np.abs(x).sum(axis=1),
    ),
    source="reduce.hip",
    entry="row_sum<{dtype}, {block}>",
    args="x, y, cols",
    launch=lambda rows, block: Launch(grid=rows, block=block),
    smoke=dict(
        dtype=["fp32", "fp16", "bf16"],
        block=[128, 256],
        rows=9,
        cols=[1, 127, 256, 1027],
        inputs="random",
    ),
    extended=dict(
        block=[64, 128, 256, 1024], cols=[0, 65, 1027, 8193], inputs=["random", "positive"]
    ),
)
