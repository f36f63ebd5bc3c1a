"""Naming `bins`, `lo` and `hi` in `args` adds cases that vary them."""

from pytest_kernels import Kernel, Launch, cdiv, ops

histogram = Kernel(
    op=ops.histogram.using(clamps=True),
    source="histogram.hip",
    entry="histogram<{dtype}, {block}>",
    args="x, y, n, bins, lo, hi",
    launch=lambda n, bins, block, target: Launch(
        grid=min(cdiv(n, block), 2 * target.cus), block=block, shared=4 * bins
    ),
    smoke=dict(dtype=["uint8", "fp32"], block=256),
    extended=dict(dtype=["int32", "fp16"], block=[64, 1024]),
)
