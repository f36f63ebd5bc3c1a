"""The suite's row lengths follow from `block`."""

from pytest_kernels import Kernel, Launch, ops

softmax = Kernel(
    op=ops.softmax,
    source="softmax.hip",
    entry="softmax<{dtype}, {block}>",
    args="x, y, cols",
    launch=lambda rows, block: Launch(grid=rows, block=block),
    smoke=dict(dtype=["fp32", "fp16", "bf16"], block=[64, 256]),
    extended=dict(block=[64, 128, 256, 1024]),
)
