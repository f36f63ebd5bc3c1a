"""Device-side `malloc`, `free`, `new` and `delete`."""

import numpy as np
import pytest
from support.marked_lines import assert_cites_marks
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

SOURCE = "heap.hip"
MIB = 1 << 20


def launch(gpu, name, *arguments, grid=1, block=1):
    gpu.kernel(SOURCE, name).launch(*arguments, grid=grid, block=block)


def allocated(gpu, size, threads=1):
    kept = gpu.inout(np.zeros(threads, np.uint64))
    launch(gpu, "make", kept, size, block=threads)
    return kept


def finding(kind, words, marks, run):
    with pytest.raises(KernelFault, match=words) as caught:
        run()
    assert caught.value.kind == kind
    for mark in marks.split():
        assert_cites_marks(caught.value, SOURCE, mark)


@on(*BOTH)
def test_memory_that_is_freed_and_allocated_again_is_no_race(gpu):
    y = gpu.out(256, "int32")
    launch(gpu, "sums", y, 5, grid=2, block=128)
    assert y.numpy().tolist() == [3 * (5 * n + 10) for n in range(256)]


@on(*BOTH)
def test_allocations_survive_the_replays_of_race_detection(gpu):
    y, head, finished = (gpu.inout(np.zeros(1, t)) for t in (np.int32, np.uint64, np.uint32))
    launch(gpu, "list", y, head, finished, grid=20)
    assert y.numpy().tolist() == [190]
    assert allocated(gpu, 8 * MIB).numpy().all()


@on(*BOTH)
def test_the_heap_lasts_across_launches_and_grows(gpu):
    kept, y = allocated(gpu, 2 * MIB, threads=5), gpu.out(4, "int32")
    assert (kept.numpy() != 0).all()
    launch(gpu, "take", y, kept, 0, block=4)
    assert y.numpy().tolist() == [7, 8, 9, 10]
    assert [allocated(gpu, n).numpy().all() for n in (0, 2**64 - 1, 9 * MIB)] == [0, 0, 1]


@on(*BOTH)
def test_an_overrun_names_the_allocation(gpu):
    kept, y = allocated(gpu, 12), gpu.out(1, "int32")
    words = r"byte 12 of the heap memory from heap.hip:\d+"
    finding("out-of-bounds", words, "taken", lambda: launch(gpu, "take", y, kept, 3))


@on(*BOTH)
def test_new_memory_is_unwritten(gpu):
    kept, y = allocated(gpu, 12), gpu.out(1, "int32")
    launch(gpu, "take", y, kept, 1)
    finding("uninitialized", "byte 4 of the heap memory", "taken", y.numpy)


@on(*BOTH)
def test_freed_memory_can_be_neither_read_nor_freed(gpu):
    kept, y = allocated(gpu, 12), gpu.out(1, "int32")
    launch(gpu, "release", kept, 0)
    finding("use-after-free", "read", "taken released", lambda: launch(gpu, "take", y, kept, 0))
    finding("use-after-free", "second free", "released", lambda: launch(gpu, "release", kept, 0))


@on(*BOTH)
def test_only_the_start_of_an_allocation_can_be_freed(gpu):
    kept = allocated(gpu, 12)
    finding("bad-pointer", "a free of byte 4", "released", lambda: launch(gpu, "release", kept, 4))


@on(*BOTH)
def test_a_free_must_follow_the_accesses_of_other_waves(gpu):
    y = gpu.out(128, "int32")
    launch(gpu, "shared", y, 1, block=128)
    assert y.numpy().tolist() == list(range(127, -1, -1))
    finding("race", "no barrier", "early", lambda: launch(gpu, "shared", y, 0, block=128))


@on(*BOTH)
def test_accesses_to_the_heap_can_race(gpu):
    y = gpu.inout(np.zeros(1, np.int32))
    finding("race", "heap memory", "clash", lambda: launch(gpu, "clash", y, block=128))


@on(*BOTH)
def test_a_malloc_that_is_inlined(gpu):
    kernel, y = gpu.kernel("heap_inlined.hip", "large"), gpu.out(70, "int32")
    kernel.launch(y, 1249, grid=1, block=70)
    assert y.numpy().tolist() == list(range(70))
    with pytest.raises(KernelFault, match=r"heap_inlined\.hip:5, which has 5000 bytes") as caught:
        kernel.launch(y, 1250, grid=1, block=70)
    assert_cites_marks(caught.value, "heap_inlined.hip", "large")


@on("system gfx90a")
def test_kernels_and_host_functions_share_a_heap(gpu):
    kept, y = allocated(gpu, 4), gpu.out(1, "int32")
    gpu.function("heap_launcher.hip", "launch_take")(y, kept)
    assert y.numpy().tolist() == [7]
