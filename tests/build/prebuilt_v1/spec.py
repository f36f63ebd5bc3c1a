import numpy as np

from pytest_kernels import Kernel, Launch, Op, Out

fill = Kernel(
    op=Op({"y": Out(8)}, lambda start: start + 3 * np.arange(8)),
    source="fill.hip",
    entry="fill<{start}>",
    args="y",
    launch=Launch(grid=1, block=8, symbols={"step": 3}),
    flags=["-O2"],
    defines={"NDEBUG": 1},
    smoke=dict(dtype="int32", start=[1, 2]),
)
