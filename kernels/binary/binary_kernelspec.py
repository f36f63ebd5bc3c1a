"""A tile is (threads, elements per thread). Naming `alpha` in `args` adds a case that varies it."""

from pytest_kernels import Kernel, Launch, cdiv, ops

common = dict(
    source="binary.hip",
    launch=lambda n, tile: Launch(grid=cdiv(n, tile[0] * tile[1]), block=tile[0]),
    smoke=dict(dtype=["fp32", "fp16", "int32"], tile=(64, 4)),
    extended=dict(dtype=["fp64", "bf16", "int8"], tile=(256, 2)),
)

add = Kernel(op=ops.add, entry="add<{dtype}, {tile}>", args="a, b, c, alpha, n", **common)
mul = Kernel(op=ops.mul, entry="mul<{dtype}, {tile}>", args="a, b, c, n", **common)
