"""Plain tests that must pass on every GPU, with a short timeout."""

import numpy as np
import pytest
from gpu_source import SOURCE

from pytest_kernels import KernelFault
from pytest_kernels.findings import SetupError


def misbehave(gpu, how, **keywords):
    y = gpu.inout(np.zeros(1, np.int32))
    gpu.kernel(SOURCE, "misbehave", **keywords).launch(y, how, grid=1, block=1)
    return y


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        (1, "out-of-bounds", "misbehave"),
        (2, "trap", r"(?s)gpu_kernels.hip:\d+.*how != 2"),
        (3, "hang", "--kernel-timeout"),
        (5, "trap", "misbehave"),
    ],
)
def test_a_fault_has_its_kind_and_loses_only_older_buffers(gpu, how, kind, words):
    before = misbehave(gpu, 0)
    with pytest.raises(KernelFault, match=words) as caught:
        misbehave(gpu, how)
    assert caught.value.kind == kind
    with pytest.raises(SetupError, match="`y` is lost"):
        before.numpy()
    with pytest.raises(SetupError, match="`y` is lost"):
        gpu.kernel(SOURCE, "misbehave").launch(before, 0, grid=1, block=1)
    assert misbehave(gpu, 0).numpy() == 1


def test_a_fault_can_be_waived(gpu):
    misbehave(gpu, 2, allow={"trap": "it is meant to"})
    assert misbehave(gpu, 0).numpy() == 1


def test_variables_that_a_kernel_wrote_are_lost(gpu):
    kernel = gpu.kernel(SOURCE, "count<1>")
    kernel.launch(gpu.out(2, "int32"), grid=1, block=1)
    with pytest.raises(KernelFault):
        misbehave(gpu, 1)
    with pytest.raises(SetupError, match=r"variables of gpu_kernels\.hip are lost"):
        kernel.launch(gpu.out(2, "int32"), grid=1, block=1)


def test_symbols_outlast_a_fault(gpu):
    y, kernel = gpu.out(2, "int32"), gpu.kernel(SOURCE, "misbehave")
    with pytest.raises(KernelFault):
        kernel.launch(gpu.out(1, "int32"), 1, grid=1, block=1, symbols={"weights": [7]})
    gpu.kernel(SOURCE, "count<1>").launch(y, grid=1, block=1)
    assert y.numpy().tolist() == [6, 72]
