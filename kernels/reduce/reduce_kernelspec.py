"""Three reductions of one kernel. The suite's `y_dtype` is int32 for argmax."""

from pytest_kernels import Kernel, Launch, ops


def reduction(name, struct, smoke):
    """`smoke` gives each dtype its block. A block of one wave has no other to stand in for it."""
    return Kernel(
        op=ops.reduce.using(reduction=name),
        source="reduce.hip",
        entry="reduce<" + struct + ", {dtype}, {y_dtype}, {block}>",
        args="x, y, cols, ldx",
        launch=lambda rows, block: Launch(grid=rows, block=block),
        smoke=[dict(dtype=dtype, block=block) for dtype, block in smoke.items()],
        extended=[dict(dtype="bf16", block=64), dict(dtype="fp32", block=1024)],
    )


row_sum = reduction("sum", "Sum", {"fp32": 128, "fp16": 64})
row_max = reduction("max", "Max", {"fp16": 128})
row_argmax = reduction("argmax", "ArgMax", {"fp32": 128})
