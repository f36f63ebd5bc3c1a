"""Two kernels share one suite, which supplies the reference, the sizes and the hard inputs."""

from pytest_kernels import Kernel, Launch, cdiv, ops

relu = Kernel(
    op=ops.relu,
    source="relu.hip",
    entry="relu<{dtype}, {block}>",
    args="x, y, n",
    launch=lambda n, block, target: Launch(grid=min(cdiv(n, block), 8 * target.cus), block=block),
    smoke=[
        dict(dtype=["fp32", "fp16", "bf16"], block=64),
        dict(dtype=["fp64", "uint8", "int8", "int16", "int32", "int64"], block=256),
    ],
    extended=dict(block=[128, 1024]),
)

relu_fmax = Kernel(
    op=ops.relu,
    source="relu.hip",
    entry="relu_fmax<{dtype}, {block}>",
    args="x, y, n",
    launch=lambda n, block: Launch(grid=cdiv(n, block), block=block),
    unsupported={"nan": "fmaxf turns NaN into 0"},
    smoke=dict(dtype=["fp32", "fp16"], block=256),
)
