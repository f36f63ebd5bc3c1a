from pytest_kernels import In, Kernel, Launch, Op, Out

copy = Kernel(
    op=Op({"x": In("n"), "y": Out("n")}, reference=lambda x: x),
    source="copy.hip",
    entry="copy",
    args="x, y",
    launch=lambda n: Launch(grid=1, block=n),
    smoke=dict(dtype="int32", n=[64, 128]),
)
