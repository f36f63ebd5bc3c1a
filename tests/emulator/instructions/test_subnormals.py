"""Arithmetic flushes subnormals where the kernel's flags make the GPU do so."""

import numpy as np
import pytest
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

TINY, NORMAL, TINY_DOUBLE = 2.0**-130, 2.0**-126, 2.0**-1030
KEPT = [TINY + NORMAL, NORMAL / 2, 1, 2 * TINY, TINY, -TINY, 1, TINY, 2 * TINY_DOUBLE]
# A negation only flips a bit, and fp64 has a mode of its own.
FLUSHED = [NORMAL, 0, 0, 0, 0, -TINY, 1, 0, 2 * TINY_DOUBLE]
# The reciprocal of 2^127 is subnormal, and `rcp` always flushes it.
FAST = [*KEPT[:6], 0, *KEPT[7:]]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", KEPT), ("-fgpu-flush-denormals-to-zero", FLUSHED), ("-ffast-math", FAST)],
    ids=["default", "flush", "fast"],
)
@on("system gfx90a", "recent gfx1030")
def test_the_flags_choose_the_mode(gpu, flags, expected):
    x = np.array([TINY, NORMAL, 0.5, 2.0**127, 2.0**127], np.float32)
    y, wide_y = gpu.out(7, "fp32"), gpu.out(2, "fp64")
    kernel = gpu.kernel("subnormals.hip", "compute", flags=flags)
    kernel.launch(x, np.array([TINY, TINY_DOUBLE]), y, wide_y, grid=1, block=1)
    assert [*y.numpy().tolist(), *wide_y.numpy().tolist()] == expected
