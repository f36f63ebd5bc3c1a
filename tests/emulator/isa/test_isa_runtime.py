"""hipcc's code for the stack, flat pointers and grid sync."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("system gfx90a isa", "recent gfx942 isa")


def test_calls_reach_lds_the_stack_and_global_memory(gpu):
    kernel, y = kernel_of(gpu, "memory.hip", "everywhere"), gpu.out(70, "int32")
    kernel.launch(y, 9, 4, grid=1, block=70, shared=280)
    assert y.numpy().tolist() == [70_036 + sum(range(t % 7 + 1)) for t in range(70)]
    with pytest.raises(KernelFault, match="goes past the end of LDS"):
        kernel.launch(y, 9, 4, grid=1, block=70, shared=276)
    with pytest.raises(KernelFault, match="goes past the end of the thread's scratch memory"):
        kernel.launch(y, 9, 1 << 20, grid=1, block=70, shared=280)


def test_a_grid_sync_orders_memory(gpu):
    kernel, y = kernel_of(gpu, "memory.hip", "across_the_grid"), gpu.out(384, "int32")
    kernel.launch(y, gpu.out(384, "int32"), grid=3, block=128, cooperative=True)
    assert (y.numpy() == np.arange(384)[::-1]).all()
