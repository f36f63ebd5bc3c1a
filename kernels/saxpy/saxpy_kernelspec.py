"""A custom op needs only its tensors and a reference."""

from pytest_kernels import In, InOut, Kernel, Launch, Op, Program, cdiv

saxpy = Kernel(
    op=Op(tensors={"x": In("n"), "y": InOut("n")}, reference=lambda alpha, x, y: alpha * x + y),
    source="saxpy.hip",
    entry="saxpy<{dtype}, {tile}>",
    args="alpha, x, y, n",
    # A tile is (threads per block, elements per thread).
    launch=lambda n, tile: Launch(grid=cdiv(n, tile[0] * tile[1]), block=tile[0]),
    smoke=dict(
        dtype=["fp32", "fp16", "bf16"], tile=[(64, 1), (128, 4)], alpha=-1.7, n=[1, 511, 512, 1025]
    ),
    extended=dict(
        tile=[(64, 1), (128, 4), (256, 2), (1024, 1)], alpha=[-1.7, 0.0], n=[0, 1, 1024, 100_003]
    ),
)

streams = Program(source="saxpy_test.hip", libraries=["gtest", "gtest_main"], smoke={})
