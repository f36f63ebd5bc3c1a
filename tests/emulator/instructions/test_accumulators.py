"""A matrix product overwrites its accumulator's register only if nothing needs the old value."""

import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("system gfx90a")
# After three turns of each loop.
RESULTS = {"keeps_the_last": 12_008, "swaps": 8_016, "forks": 12_048, "restarts": 1_488}


def run(gpu, name):
    y = gpu.out(64, "fp32")
    kernel_of(gpu, "accumulators.hip", name).launch(y, 3, grid=1, block=64)
    return set(y.numpy())


@pytest.mark.parametrize("name", RESULTS)
def test_an_old_value_lasts_while_it_is_needed(gpu, name):
    assert run(gpu, name) == {RESULTS[name]}


def test_an_unset_accumulator_stays_undefined(gpu):
    with pytest.raises(KernelFault, match="LDS `unset`"):
        run(gpu, "starts_unset")
