"""`__managed__` variables behave as `__device__` ones."""

import pytest
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on(*BOTH)


def count(gpu, at, block=1, **symbols):
    y = gpu.out(2, "int32")
    gpu.kernel("managed.hip", "count").launch(at, y, grid=1, block=block, symbols=symbols)
    return y.numpy().tolist()


def test_they_are_initialised_written_and_set(gpu):
    assert count(gpu, 2) == [1005, 4]
    assert count(gpu, 2) == [1006, 5]
    assert count(gpu, 1, counter=20, plain=0, **{"tables::squares": [7, 8]}) == [20, 8]
    assert count(gpu, 2) == [21, 6]


def test_a_finding_names_the_variable(gpu):
    with pytest.raises(KernelFault, match=r"out-of-bounds read of 4 bytes at `squares` \+ 16"):
        count(gpu, 4)
