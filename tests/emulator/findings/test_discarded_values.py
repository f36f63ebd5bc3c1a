"""Arithmetic that branches on an undefined value is a finding only if its result is used."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

X = np.full(32, 0.5, np.float32)


@pytest.mark.parametrize(
    ("name", "expected", "origin"),
    [
        ("rounds", 0.5, "LDS `staged`"),
        ("calls_math", np.tanh(0.5), "LDS `staged`"),
        ("branches_on_dpp", np.tanh(0.5), "a DPP move that does not write this lane"),
    ],
)
@on(*BOTH)
def test_only_the_lane_that_is_kept_must_be_defined(gpu, name, expected, origin):
    def run(kept):
        y = gpu.out(1, "fp32")
        kernel_of(gpu, "discarded_values.hip", name).launch(X, y, kept, grid=1, block=32)
        return y.numpy()[0]

    assert run(1) == pytest.approx(expected)
    with pytest.raises(KernelFault, match=origin) as caught:
        run(0)
    assert caught.value.kind == "uninitialized"
