"""The suite varies what `args` names: here the weight, the bias, both strides and eps."""

from pytest_kernels import Kernel, Launch, ops

layernorm = Kernel(
    op=ops.layernorm,
    source="layernorm.hip",
    entry="layernorm<{dtype}, {block}>",
    args="x, weight, bias, y, cols, ldx, ldy, eps",
    launch=lambda rows, block: Launch(grid=rows, block=block),
    smoke=dict(dtype=["fp32", "fp16"], block=128),
    extended=dict(dtype=["fp32", "fp16", "bf16"], block=[64, 512]),
)
