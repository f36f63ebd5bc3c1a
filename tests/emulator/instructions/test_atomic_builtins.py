"""The atomic builtins, which clang 15 and clang 21 write in different ways."""

import numpy as np
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

SOURCE = "atomic_builtins.hip"


@on("system gfx90a", "recent gfx90a")
def test_floats_are_added_and_compared(gpu):
    in_lds, in_memory = gpu.out(3, "fp32"), gpu.inout(np.full(3, 5.0))
    pair = gpu.inout(np.ones(2, np.float16))
    gpu.kernel(SOURCE, "in_lds").launch(in_lds, grid=1, block=128)
    gpu.kernel(SOURCE, "in_memory").launch(in_memory, pair, grid=1, block=128)
    assert in_lds.numpy().tolist() == in_memory.numpy().tolist() == [5 + 127 * 64, 0, 127]
    assert pair.numpy().tolist() == [129, 257]


@on("system gfx940", "recent gfx942")
def test_bfloat_pairs_are_added_as_floats_though_passed_as_integers(gpu):
    one, two, three = 0x3F80, 0x4000, 0x4040
    pair, old = gpu.inout(np.full(2, one, np.uint16)), gpu.out(2, "uint16")
    gpu.kernel(SOURCE, "bfloat_pairs").launch(pair, old, grid=1, block=1)
    assert (pair.numpy().tolist(), old.numpy().tolist()) == ([two, three], [one, one])
