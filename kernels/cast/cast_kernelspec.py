"""The suite's defaults are those of a C++ cast with HIP's types."""

from pytest_kernels import Kernel, Launch, cdiv, ops

cast = Kernel(
    op=ops.cast,
    source="cast.hip",
    entry="cast<{x_dtype}, {y_dtype}, {block}>",
    args="x, y, n",
    launch=lambda n, block: Launch(grid=cdiv(n, block), block=block),
    smoke=[
        dict(x_dtype=["fp32"], y_dtype=["bf16", "bf8", "int32"], block=256),
        dict(x_dtype=["fp16"], y_dtype=["fp8"], block=256),
        dict(x_dtype=["fp8", "bf8"], y_dtype=["fp32"], block=256),
    ],
    extended=[
        dict(x_dtype=["fp64", "int32", "bf8"], y_dtype=["fp16"]),
        dict(x_dtype=["bf16", "int64"], y_dtype=["fp32", "int8"]),
    ],
)
