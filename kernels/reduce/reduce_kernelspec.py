"""Three reductions of one kernel. The suite's `y_dtype` is int32 for argmax."""

from pytest_kernels import Kernel, Launch, ops


def reduction(name, struct, dtypes):
    return Kernel(
        op=ops.reduce.using(reduction=name),
        source="reduce.hip",
        entry="reduce<" + struct + ", {dtype}, {y_dtype}, {block}>",
        args="x, y, cols, ldx",
        launch=lambda rows, block: Launch(grid=rows, block=block),
        smoke=dict(dtype=dtypes, block=128),
        extended=[dict(dtype="bf16", block=64), dict(dtype="fp32", block=1024)],
    )


row_sum = reduction("sum", "Sum", ["fp32", "fp16"])
row_max = reduction("max", "Max", ["fp16"])
row_argmax = reduction("argmax", "ArgMax", ["fp32"])
