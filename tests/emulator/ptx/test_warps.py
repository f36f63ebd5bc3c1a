"""NVIDIA's rules for the lanes of a warp, and for barriers."""

from pathlib import Path

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
SOURCE = Path(__file__).with_name("warps.cu")
T = np.arange(64)
LANE = T % 32
X = (T * 37 % 101 + 1).astype("i4")
WARP_SUMS = X.reshape(2, 32).sum(axis=1).repeat(32)
DIVERGENCE = "barrier-divergence"

RIGHT = {
    "reverse": X[T ^ 31],
    "reverse_in_global": X[T ^ 31],
    "overwrite_after_read": X[T ^ 31],
    "shuffle_orders_nothing": X[T ^ 31],
    "volatile_sum": X.sum(),
    "halves": X[T ^ 15],
    "relay": np.where(LANE == 2, X[T & 32], 0),
    "publish": np.where(T < 32, 0, X[LANE]),
    "acquire": np.where(T < 32, 0, X[5]),
    "harmless": X[1] + WARP_SUMS + X[T & 32] + 1,
    "count_under_lock": 2 * X.sum(),
    "chain": X,
    "flag_after_syncwarp": X,
    "from_branches": np.where(LANE % 2, 5 * X + 48, 3 * X - 48 * X),
    "own_mask": np.where(LANE < 16, X[T ^ 1], 0),
    "overlapping_masks": np.where(LANE, 31, 1),
    "shuffle_or_barrier": np.where(LANE < 16, X[T ^ 1], X),
    "skipped_shuffle": np.where(LANE < 16, X[T ^ 1], X),
    "early_return": np.select([LANE < 19, LANE == 19], [np.roll(X, -1), 1]),
    "return_from_loop": 32 - 8 * (LANE % 4),
    "outside_the_mask": X[T ^ 15],
    "exit_in_a_call": np.where((LANE % 2 == 1) & (LANE < 30), -1, 17),
    "divergent_barriers": X[::-1],
    "barrier_in_other_iterations": X,
    "copied_barrier": X[::-1],
    "unaligned_barriers": X[::-1],
    "reducing_barriers": np.where(T < 50, X[49 - T] + 1010, 0),
    "producer_and_consumer": np.where(T < 32, 0, 6 * X[63 - T]),
    "barrier_of_one_warp": X[T ^ 31],
}
ADD_ONE = r"add `__syncwarp\(\)`"
WRONG = [
    ("reverse", 1, "race", ADD_ONE),
    ("reverse_in_global", 1, "race", ADD_ONE),
    ("overwrite_after_read", 1, "race", ADD_ONE),
    ("shuffle_orders_nothing", 1, "race", ADD_ONE),
    ("volatile_sum", 1, "race", ADD_ONE),
    ("halves", 1, "race", ADD_ONE),
    ("relay", 1, "race", ADD_ONE),
    ("publish", 1, "race", "no barrier"),
    ("publish", 2, "race", "no barrier"),
    ("acquire", 1, "race", "no barrier"),
    ("count_under_lock", 1, "race", "no fence that reaches the second"),
    ("count_under_lock", 2, "hang", "no wave can change"),
    ("flag_after_syncwarp", 1, "hang", "no wave can change"),
    ("from_branches", 1, DIVERGENCE, "names the second, whose mask is"),
    ("from_branches", 2, DIVERGENCE, "waits at another operation"),
    ("own_mask", 1, DIVERGENCE, r"thread \(8, 0, 0\)(?s:.*)not in its mask, 0x000000ff"),
    ("overlapping_masks", 1, DIVERGENCE, "0xffffffff, names the second, whose mask is 0x00000001"),
    ("shuffle_or_barrier", 1, DIVERGENCE, "waits at another operation"),
    ("skipped_shuffle", 1, DIVERGENCE, "goes on without the operation"),
    ("early_return", 1, "uninitialized", "has exited"),
    ("outside_the_mask", 1, "uninitialized", "outside the shuffle's mask"),
    ("divergent_barriers", 1, DIVERGENCE, "lanes of one warp wait at different barriers"),
    ("divergent_barriers", 2, DIVERGENCE, "waves of one block wait at different barriers"),
    ("barrier_in_other_iterations", 1, DIVERGENCE, "iterations"),
    ("barrier_in_other_iterations", 2, DIVERGENCE, "waves of one block"),
    ("producer_and_consumer", 1, "race", "no barrier"),
    ("producer_and_consumer", 2, DIVERGENCE, "thread counts 96 and 64"),
    ("producer_and_consumer", 3, DIVERGENCE, "barrier 1 is given 48 threads"),
    ("producer_and_consumer", 4, DIVERGENCE, "waves of one block wait at different barriers"),
    ("barrier_of_one_warp", 1, "race", "no barrier"),
    ("barrier_of_one_warp", 2, "hang", "waits for 96 threads, but only 32"),
]


def run(gpu, name, bug=0, **options):
    y, work = gpu.out(64, "int32"), gpu.inout(np.zeros(65, "i4"))
    kernel_of(gpu, SOURCE.name, name, **options).launch(X, y, work, bug, grid=1, block=64)
    return y.numpy()


@pytest.mark.parametrize("name", RIGHT)
def test_right(gpu, name):
    np.testing.assert_array_equal(run(gpu, name), RIGHT[name])


@pytest.mark.parametrize(
    ("name", "bug", "kind", "message"), WRONG, ids=[f"{name}-{bug}" for name, bug, *_ in WRONG]
)
def test_wrong(gpu, name, bug, kind, message):
    with pytest.raises(KernelFault, match=message) as caught:
        run(gpu, name, bug)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("name", "bug", "marks"),
    [
        ("reverse", 1, ["reverse: write", "reverse: read"]),
        ("flag_after_syncwarp", 1, ["flag_after_syncwarp: spins", "flag_after_syncwarp: waits"]),
        ("skipped_shuffle", 1, ["skipped_shuffle: waits", "skipped_shuffle: skips"]),
        ("from_branches", 2, ["swap", "from_branches: down"]),
    ],
)
def test_a_finding_shows_both_lines(gpu, name, bug, marks):
    with pytest.raises(KernelFault) as caught:
        run(gpu, name, bug)
    for mark in marks:
        assert f"// {mark}\n" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "bug"),
    [("shuffle_or_barrier", 1), ("skipped_shuffle", 1), ("barrier_in_other_iterations", 1)],
)
def test_lanes_go_on_after_a_waived_divergence(gpu, name, bug):
    np.testing.assert_array_equal(run(gpu, name, bug, allow={DIVERGENCE: "a test"}), RIGHT[name])


def test_the_lanes_of_two_blocks_take_a_lock_in_turn(gpu):
    lock, count = gpu.inout(np.zeros(1, "i4")), gpu.inout(np.zeros(1, "i4"))
    kernel_of(gpu, SOURCE.name, "count_in_a_volatile").launch(lock, count, grid=2, block=64)
    assert count.numpy()[0] == 128
