"""The shared suite brings the reference, the sizes and the hard inputs."""

from pytest_kernels import Kernel, Launch, cdiv, ops

relu = Kernel(
    op=ops.relu,
    source="relu.hip",
    entry="relu<{dtype}, {block}>",
    args="x, y, n",
    launch=lambda n, block, target: Launch(grid=min(cdiv(n, block), 8 * target.cus), block=block),
    smoke=dict(dtype=["fp32", "fp16", "bf16"], block=[64, 256]),
    extended=dict(block=[64, 128, 256, 1024]),
)
