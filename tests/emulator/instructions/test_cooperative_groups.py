"""Cooperative groups. The device library syncs a grid by hardware or by atomics."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

EACH = on("system gfx90a", "recent gfx942 -O0", "recent gfx1201")
X = np.random.default_rng(0).integers(-99, 100, 128, dtype=np.int32)


def run(gpu, name, *args, size=128):
    y = gpu.inout(np.zeros(size, np.int32))
    kernel_of(gpu, "groups.hip", name).launch(X, y, *args, grid=1, block=128)
    return y.numpy()


def rotate(gpu, bug=0, cooperative=True):
    x, kernel = gpu.inout(np.arange(480, dtype=np.int32)), kernel_of(gpu, "groups.hip", "rotate")
    kernel.launch(x, 3, bug, grid=5, block=96, cooperative=cooperative)
    return x.numpy()


@EACH
def test_a_block_needs_its_sync(gpu):
    assert np.array_equal(run(gpu, "block_reverse", True), X[::-1])
    with pytest.raises(KernelFault, match="race on LDS `staged`") as caught:
        run(gpu, "block_reverse", False)
    assert_cites_marks(caught.value, "groups.hip", "block_reverse")


@EACH
def test_tiles(gpu):
    sums = X.reshape(-1, 8).sum(axis=1, keepdims=True) + 1000 * np.arange(8)
    assert np.array_equal(run(gpu, "tile_sums"), sums.ravel())
    assert np.array_equal(run(gpu, "tile_reverse", 16), X.reshape(-1, 16)[:, ::-1].ravel())


@EACH
def test_coalesced_threads(gpu):
    count, odd = gpu.inout(np.zeros(1, np.int32)), X[X % 2 == 1]
    assert sorted(run(gpu, "compact", count, size=len(odd))) == sorted(odd)
    assert count.numpy() == len(odd)


@EACH
def test_a_grid_sync_orders_every_block(gpu):
    assert np.array_equal(rotate(gpu), np.roll(np.arange(480), -3 * 96) + 3)


@pytest.mark.parametrize("bug", [1, 2])
@EACH
def test_a_missing_grid_sync_is_a_race(gpu, bug):
    with pytest.raises(KernelFault, match="race on") as caught:
        rotate(gpu, bug)
    assert_cites_marks(caught.value, "groups.hip", "rotate")


@EACH
def test_a_block_that_skips_a_grid_sync_hangs_the_others(gpu):
    with pytest.raises(KernelFault) as caught:
        rotate(gpu, 3)
    assert caught.value.kind == "hang"


@EACH
def test_a_grid_sync_needs_a_cooperative_launch(gpu):
    with pytest.raises(KernelFault, match="cooperative=True") as caught:
        rotate(gpu, cooperative=False)
    assert caught.value.kind == "bad-launch"


@on("recent gfx1201")
def test_a_split_barrier_orders_what_precedes_its_signal(gpu):
    assert np.array_equal(run(gpu, "split_barrier", 0, size=256), [*X[::-1], *X])


@pytest.mark.parametrize("bug", [1, 2])
@on("recent gfx1201")
def test_a_split_barrier_does_not_order_what_lies_within_it(gpu, bug):
    with pytest.raises(KernelFault, match="race on LDS `staged`"):
        run(gpu, "split_barrier", bug, size=256)
