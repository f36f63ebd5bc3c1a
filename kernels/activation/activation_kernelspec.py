"""One kernel template, tested as gelu, tanh-approximated gelu and silu."""

from pytest_kernels import Kernel, Launch, cdiv, ops

common = dict(
    source="activation.hip",
    args="x, y, n",
    launch=lambda n, block: Launch(grid=cdiv(n, block), block=block),
    smoke=dict(dtype=["fp32", "fp16"], block=256),
    extended=dict(dtype=["fp32", "bf16"]),
)

gelu = Kernel(op=ops.gelu, entry="activation<Gelu, {dtype}, {block}>", **common)
gelu_tanh = Kernel(
    op=ops.gelu.using(approximate="tanh"), entry="activation<GeluTanh, {dtype}, {block}>", **common
)
silu = Kernel(op=ops.silu, entry="activation<Silu, {dtype}, {block}>", **common)
