"""Functions, variables, loops and scopes, as nvcc writes them in PTX."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault, NotEmulated

pytestmark = on("nvcc sm_80")
LANE = np.arange(32)
X = (LANE * 5 % 11).astype("i4")


def run(gpu, name, x=X):
    y = gpu.out(32, "int32")
    kernel_of(gpu, "language.cu", name).launch(x, y, grid=1, block=32)
    return y.numpy()


def test_structs_virtual_calls_and_recursion(gpu):
    fibonacci = np.array([0, 1, 1, 2, 3, 5, 8, 13])[LANE % 8]
    applied = np.where(LANE % 2, 2 * X, X + 1)
    assert (run(gpu, "calls") == (LANE % 8 + 1) * X + 3 + X + applied + fibonacci).all()


def test_variables_hold_their_initializers(gpu):
    assert (run(gpu, "variables") == np.where(LANE % 2, 30, 20) + np.where(X % 2, 7, -5)).all()


def test_loops_carry_values(gpu):
    expected = [10 * sum(n * (1 + n % 2) for n in range(x)) + 1 + x % 2 for x in X]
    assert run(gpu, "loops").tolist() == expected


def test_inline_assembly_has_its_own_names(gpu):
    assert (run(gpu, "scopes") == 3 * X + 6).all()


def test_a_register_that_one_path_never_sets_is_undefined(gpu):
    assert (run(gpu, "unset", X + 1) == 1).all()
    with pytest.raises(KernelFault, match="never set"):
        run(gpu, "unset")


def test_an_access_needs_the_alignment_of_its_size(gpu):
    with pytest.raises(KernelFault, match=r"misaligned read(?s:.*)language\.cu:\d+"):
        run(gpu, "misaligned")


def test_an_unknown_instruction_fails_only_if_it_runs(gpu):
    kernel = kernel_of(gpu, "language.cu", "unknown")
    kernel.launch(X, None, grid=1, block=32)
    with pytest.raises(NotEmulated, match=r"`pmevent`(?s:.*)language\.cu:\d+"):
        kernel.launch(X + 99, None, grid=1, block=32)
