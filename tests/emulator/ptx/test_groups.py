"""Cooperative groups, CUB and `cuda::atomic`, from NVIDIA's own headers, give no finding."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
T = np.arange(256)
X = (T * 37 % 101 + 1).astype("i4")
CHOSEN = X % 3 == 0


def scans(values, width):
    return values.reshape(-1, width).cumsum(axis=1).ravel()


def sums(values, width):
    return values.reshape(-1, width).sum(axis=1).repeat(width)


EXPECTED = {
    "tiles": scans(X, 8)[T ^ 7] + X.reshape(-1, 8).max(axis=1).repeat(8),
    "tiles_of_two_warps": (sums(X, 64) + scans(X, 64) - X)[T ^ 63],
    "coalesced": CHOSEN * (scans(X * CHOSEN, 32) + 1000 * sums(CHOSEN, 32)),
    "labelled": np.choose(X % 3, [sums(X * (label == X % 3), 32) for label in range(3)]),
    "grid_rank": T,
    "block_reduce": np.where(T % 128, 0, 3 * sums(X, 128)),
    "block_scan": 2 * (scans(X, 128) - X),
    "block_sort": np.sort(X.reshape(2, 128)).ravel(),
    "warp_exchange": X[T // 32 * 32 + 16 + T % 32 // 2] * np.where(T % 2, -1, 1),
    "logical_warps": scans(X, 16) + np.where(T % 32, 0, sums(X * (T % 32 < 7), 32)),
    "atomics": scans(X[::-1], 128)[::-1],
}


def run(gpu, name, **options):
    y, work = gpu.out(256, "int32"), gpu.inout(np.zeros(256, "i4"))
    kernel_of(gpu, "groups.cu", name).launch(X, y, work, grid=2, block=128, **options)
    return y.numpy()


@pytest.mark.parametrize("name", EXPECTED)
def test_library(gpu, name):
    np.testing.assert_array_equal(run(gpu, name), EXPECTED[name])


def test_a_grid_sync_needs_a_cooperative_launch(gpu):
    np.testing.assert_array_equal(run(gpu, "grid_sync", cooperative=True), 2 * X[255 - (T ^ 128)])
    with pytest.raises(KernelFault, match=r"cooperative=True(?s:.*)grid\.sync\(\)") as caught:
        run(gpu, "grid_sync")
    assert caught.value.kind == "bad-launch"
