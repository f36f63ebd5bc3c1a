"""LDS, constant memory, device variables, flat pointers, and the shape of a launch."""

import numpy as np
import pytest
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

pytestmark = on(*BOTH, "recent gfx90a -O0")

T = np.arange(128)
X = np.random.default_rng(0).integers(2**15, size=128, dtype=np.int32)
STEPS = (10, 20, 30, 40, 50)
# In the order of the kernel's cases.
EXPECTED = {
    "static_lds": X.reshape(8, 16).T.ravel(),
    "dynamic_lds": X[::-1] >> 8,
    "flat_pointers": 6 + np.where(T % 4 < 3, X, 0),
    "copies": np.where(T < 96, X, 0)[::-1],
    "aligned_by_hand": X[T ^ 64] + T,
    "object_in_lds": 6 * X,
    "constants": np.take([3, 5, 7, 11], X % 4) + np.take(STEPS, T % 5) + 2,
    "hinted_accesses": X + X[0],
}
COUNT_LAUNCHES, INDICES = 8, 9


def run(gpu, which, shape, grid=1, block=128):
    y = gpu.out(shape, "int32")
    kernel = gpu.kernel("memory_spaces.hip", "spaces")
    kernel.launch(which, (2, STEPS, X), y, grid=grid, block=block, shared=512)
    return y.numpy().tolist()


@pytest.mark.parametrize("name", EXPECTED)
def test_space(gpu, name):
    assert run(gpu, list(EXPECTED).index(name), 128) == EXPECTED[name].tolist()


def test_a_device_variable_outlives_a_launch(gpu):
    assert [run(gpu, COUNT_LAUNCHES, 1) for _ in range(2)] == [[41], [42]]


def test_three_dimensions(gpu):
    expected = [[*index, 4] for index in np.ndindex(4, 3, 2, 3, 5, 7)]
    assert run(gpu, INDICES, (len(expected), 7), grid=(2, 3, 4), block=(7, 5, 3)) == expected
