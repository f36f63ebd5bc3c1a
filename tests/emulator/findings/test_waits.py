"""Loads in assembly and directly to LDS need an `s_waitcnt` that covers them."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

X = np.arange(128, dtype=np.int32)
CDNA = "system gfx90a", "recent gfx942"
# Each kernel, and the wait that its message asks for.
REGISTERS = {
    "no_wait": r"vmcnt\(0\)",
    "wrong_counter": r"lgkmcnt\(0\)",
    "flat_from_lds": r"lgkmcnt\(0\)",
    "one_element": r"vmcnt\(0\)",
    "moved_in_assembly": r"vmcnt\(0\)",
    "masked_too_early": r"vmcnt\(0\)",
    "pipelined": r"vmcnt\(2\)",
    "store_counts": "vmcnt",
    "encoded": r"vmcnt\(0\)",
}
TO_LDS = {
    "bare_barrier": "before the barrier",
    "wait_after_barrier": "before the barrier",
    "double_buffered": "before the barrier",
    "own_wave": "before the use",
    "assembly_to_lds": "before the barrier",
    "handed_over": "or signal",
}


def run(gpu, name, *bug):
    y = gpu.out(128, "int32")
    kernel_of(gpu, "waits.hip", name).launch(*bug, X, y, grid=1, block=128)
    return y.numpy()


def assert_only_the_bug_fails(gpu, name, message):
    assert np.array_equal(run(gpu, name, 0), X)
    with pytest.raises(KernelFault, match=message) as caught:
        run(gpu, name, 1)
    assert caught.value.kind == "missing-wait"
    if name in ("no_wait", "bare_barrier"):
        assert_cites_marks(caught.value, "waits.hip", name)


@pytest.mark.parametrize("name", REGISTERS)
@on(*CDNA, "system gfx1030", "recent gfx1100", "recent gfx1201")
def test_a_register_is_used_too_early(gpu, name):
    assert_only_the_bug_fails(gpu, name, REGISTERS[name])


@pytest.mark.parametrize("name", TO_LDS)
@on(*CDNA)
def test_lds_is_used_too_early(gpu, name):
    assert_only_the_bug_fails(gpu, name, TO_LDS[name])


@on(CDNA[0])
def test_a_waiver_lets_the_launch_finish(gpu):
    y = gpu.out(128, "int32")
    kernel = gpu.kernel("waits.hip", "pipelined", allow={"missing-wait": "a test"})
    kernel.launch(1, X, y, grid=1, block=128)
    assert np.array_equal(y.numpy(), X)


@on(*CDNA)
def test_a_count_that_depends_on_code_generation_is_not_guessed(gpu):
    with pytest.raises(NotEmulated, match="count includes accesses by the compiler"):
        run(gpu, "counts_the_compilers_load")


@on(CDNA[0])
def test_dpp_needs_two_wait_states_after_a_write(gpu):
    assert np.array_equal(run(gpu, "dpp_hazard", 0), X)
    with pytest.raises(NotEmulated, match="s_nop 1"):
        run(gpu, "dpp_hazard", 1)
