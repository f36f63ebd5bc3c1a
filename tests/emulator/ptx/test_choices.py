"""A branch around arithmetic alone may depend on an undefined value, if its result is discarded."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
X = np.full(32, 0.5, np.float32)


def run(gpu, name, kept):
    y = gpu.out(1, "fp32")
    kernel_of(gpu, "choices.cu", name).launch(X, y, kept, grid=1, block=32)
    return y


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("calls_sin", np.sin(0.5)),
        ("calls_pow", np.sqrt(0.5)),
        ("calls_log", np.log(0.5)),
        ("calls_in_a_branch", 0.25 + np.exp(0.5)),
    ],
)
def test_only_the_lane_that_is_kept_must_be_defined(gpu, name, expected):
    assert run(gpu, name, 1).numpy()[0] == pytest.approx(expected)
    with pytest.raises(KernelFault, match="`staged`") as caught:
        run(gpu, name, 0).numpy()
    assert caught.value.kind == "uninitialized"


@pytest.mark.parametrize("name", ["guards_a_store", "guards_a_local_store", "steers_a_loop"])
def test_any_other_branch_is_a_finding(gpu, name):
    with pytest.raises(KernelFault, match=r"decides a branch(?s:.*)`staged`"):
        run(gpu, name, 1)
