"""hipcc's code for the stack, flat pointers, narrow atomics and the runtime's services."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

TARGETS = ("system gfx90a isa", "recent gfx942 isa")


@on(*TARGETS)
def test_calls_reach_lds_the_stack_and_global_memory(gpu):
    kernel, y = kernel_of(gpu, "memory.hip", "everywhere"), gpu.out(70, "int32")
    kernel.launch(y, 9, 4, grid=1, block=70, shared=280)
    assert y.numpy().tolist() == [70_036 + sum(range(t % 7 + 1)) for t in range(70)]
    with pytest.raises(KernelFault, match="goes past the end of LDS"):
        kernel.launch(y, 9, 4, grid=1, block=70, shared=276)
    with pytest.raises(KernelFault, match="goes past the end of the thread's scratch memory"):
        kernel.launch(y, 9, 1 << 20, grid=1, block=70, shared=280)


@on(*TARGETS)
def test_a_grid_sync_orders_memory(gpu):
    kernel, y = kernel_of(gpu, "memory.hip", "across_the_grid"), gpu.out(384, "int32")
    kernel.launch(y, gpu.out(384, "int32"), grid=3, block=128, cooperative=True)
    assert (y.numpy() == np.arange(384)[::-1]).all()


# clang 15's code for this loop loses the success of lanes that leave it early.
@on("recent gfx942 isa")
def test_a_narrow_atomic_may_share_its_word_with_no_element(gpu):
    kernel, counts = kernel_of(gpu, "memory.hip", "narrow_counts"), gpu.inout(np.zeros(3, "u2"))
    kernel.launch(counts, 3, grid=2, block=6)
    assert counts.numpy().tolist() == [4, 4, 4]
    with pytest.raises(KernelFault, match=r"out-of-bounds atomic of 4 bytes at `counts` \+ 4"):
        kernel.launch(counts, 4, grid=2, block=6)


@on(*TARGETS)
def test_a_math_function_may_branch_on_a_value_that_is_discarded(gpu):
    kernel, y = kernel_of(gpu, "memory.hip", "discards"), gpu.inout(np.full(64, 0.5, "f4"))
    kernel.launch(y, 1, grid=1, block=64)
    assert y.numpy() == pytest.approx(np.tanh(0.5))
    with pytest.raises(KernelFault, match=r"LDS \+ 0, which nothing had written"):
        kernel.launch(y, 0, grid=1, block=64)


@on("recent gfx942 isa")
def test_printf_malloc_and_assert_reach_the_runtime(gpu, capsys):
    kernel = kernel_of(gpu, "memory.hip", "talks")
    kernel.launch(8, 1, grid=1, block=2)
    assert sorted(capsys.readouterr().out.splitlines()) == ["thread 0", "thread 1"]
    with pytest.raises(KernelFault, match="write of 4 bytes at byte 8 of the heap memory"):
        kernel.launch(8, 2, grid=1, block=1)
    with pytest.raises(KernelFault, match="assertion `last > 0' failed"):
        kernel.launch(8, 0, grid=1, block=1)
