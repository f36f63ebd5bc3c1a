"""CUDA's `printf`, `assert`, `malloc` and `free`."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
UNTERMINATED = np.frombuffer(b"abc", "i1")


def launch(gpu, name, *arguments, grid=1, block=1):
    kernel_of(gpu, "system_calls.cu", name).launch(*arguments, grid=grid, block=block)


def test_arguments_are_aligned_to_their_own_sizes(gpu, capsys):
    counts = gpu.out(4, "int32")
    launch(gpu, "conversions", counts, UNTERMINATED, 0)
    assert capsys.readouterr().out.splitlines() == [
        "-1     7|ff  |+1099511627776 -2 4 z 100%",
        "1 1.500000 2 1.23e+04 [   3]",
        "é|eight ch|abc|3|a",
        "plain",
    ]
    assert counts.numpy().tolist() == [7, 6, 5, 0]


def test_a_string_needs_its_terminator(gpu):
    with pytest.raises(KernelFault, match=r"out-of-bounds read(?s:.*)system_calls\.cu:\d+"):
        launch(gpu, "conversions", gpu.out(4, "int32"), UNTERMINATED, 1)


def test_each_thread_prints_once(gpu, capsys):
    launch(gpu, "replayed", gpu.inout(np.zeros(1, "i4")), grid=2, block=40)
    lines = [f"{block} {thread}" for block in range(2) for thread in range(40)]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(lines)


def test_a_failed_assertion_gives_its_text_and_thread(gpu):
    launch(gpu, "asserts", 300, grid=3, block=100)
    with pytest.raises(KernelFault, match=r"Assertion `.* < limit` failed") as caught:
        launch(gpu, "asserts", 299, grid=3, block=100)
    assert caught.value.kind == "trap"
    assert all(part in str(caught.value) for part in ("(2, 0, 0)", "(99, 0, 0)"))


def test_each_thread_has_its_own_allocation(gpu):
    y = gpu.out(40, "int32")
    launch(gpu, "allocates", y, 0, block=40)
    assert (y.numpy() == np.arange(40) + 3).all()


@pytest.mark.parametrize(("bug", "kind"), [(1, "out-of-bounds"), (2, "use-after-free")])
def test_the_heap_is_checked(gpu, bug, kind):
    with pytest.raises(KernelFault, match=r"heap memory from system_calls\.cu:\d+") as caught:
        launch(gpu, "allocates", gpu.out(1, "int32"), bug)
    assert caught.value.kind == kind


def test_the_heap_has_a_limit(gpu):
    kept = gpu.out(5, "uint64")
    kernel_of(gpu, "system_calls.cu", "fills_heap").launch(kept, 2 << 20, grid=1, block=5)
    assert (kept.numpy() != 0).tolist() == [True] * 4 + [False]
