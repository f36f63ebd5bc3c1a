"""The Stream-K partitioner, on the host and on the device, and the sizes that its suites run."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

sys.path.insert(0, str(Path(__file__).parents[2] / "kernels" / "streamk"))

from streamk_op import SCHEDULES, scheduled
from streamk_partition import Partition

partitions = st.builds(Partition, st.integers(0, 700), st.integers(0, 40), st.integers(1, 304))


def dealt(partition):
    """The worker of each streamed iteration, by tile, from dealing them out like cards."""
    cards = np.arange(partition.streamed * partition.iterations) % partition.workers
    return np.sort(cards).reshape(partition.streamed, partition.iterations)


@pytest.mark.parametrize(
    ("tiles", "iterations", "workers", "streamed", "starts", "writers"),
    [
        (0, 3, 2, 0, [0, 0, 0], []),
        (4, 3, 2, 0, [0, 0, 0], [1, 1, 1, 1]),
        (3, 0, 2, 0, [0, 0, 0], [1, 1, 1]),
        (3, 1, 4, 0, [0, 0, 0, 0, 0], [1, 1, 1]),
        (2, 2, 4, 2, [0, 1, 2, 3, 4], [2, 2]),
        (1, 7, 3, 1, [0, 3, 5, 7], [3]),
        (5, 2, 4, 5, [0, 3, 6, 8, 10], [1, 2, 1, 1, 1]),
        (7, 3, 3, 4, [0, 4, 8, 12], [1, 1, 1, 1, 2, 2, 1]),
    ],
)
def test_examples(tiles, iterations, workers, streamed, starts, writers):
    partition = Partition(tiles, iterations, workers)
    assert (partition.streamed, partition.starts) == (streamed, starts)
    assert [partition.writers(tile) for tile in range(tiles)] == writers


def test_grids():
    assert Partition(7, 3, 3).grid(persistent=True) == 3
    assert Partition(7, 3, 3).grid(persistent=False) == 3 + 3
    assert Partition(6, 3, 3).grid(persistent=False) == 6


@given(partitions)
def test_work_is_balanced(partition):
    shares = np.diff(partition.starts)
    assert shares.sum() == partition.streamed * partition.iterations
    assert list(shares) == sorted(shares, reverse=True)
    assert shares[0] - shares[-1] <= 1
    if partition.streamed:
        assert shares[-1] >= 1
        assert partition.streamed < 2 * partition.workers
        assert partition.data_parallel % partition.workers == 0
    else:
        too_little = partition.tiles * partition.iterations < partition.workers
        assert too_little or partition.tiles % partition.workers == 0


@given(partitions)
def test_writers_are_exact(partition):
    counted = [1] * partition.data_parallel + [len(set(tile)) for tile in dealt(partition)]
    assert [partition.writers(tile) for tile in range(partition.tiles)] == counted


def test_the_bound_gets_the_writers_of_each_element():
    writers = scheduled.defaults["writers"]
    size = dict(m=3, n=5, k=8, tile=(2, 2, 4), workers=4)
    assert writers(reduction="atomic", **size).tolist() == [
        [1, 1, 2, 2, 1],
        [1, 1, 2, 2, 1],
        [1, 1, 2, 2, 1],
    ]
    assert writers(reduction="atomic", **size | dict(m=1, n=9)).tolist() == [
        [1, 1, 2, 2, 1, 1, 1, 1, 1]
    ]
    assert writers(reduction="tree", **size) == 1


@pytest.mark.parametrize("cus", [8, 104, 110, 228, 256, 304])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules_are_what_they_are_called(schedule, cus):
    tile = (16, 32, 32)
    m, n, k = (scheduled.defaults[axis](schedule, tile, cus) for axis in "mnk")
    partition = Partition.of(m, n, k, tile, cus)
    kind, _, detail = schedule.partition("_")
    # 21 tiles are more than two rounds of the emulator's compute units.
    if schedule == "sk_21" and cus == 8:
        kind = "both"
    assert (partition.data_parallel > 0, partition.streamed > 0) == (kind != "sk", kind != "dp")
    assert (max(map(partition.writers, range(partition.tiles))) > 1) == (kind != "dp")
    if detail.isdigit():
        assert partition.tiles == int(detail)
    if detail == "ragged":
        assert all(size % extent for size, extent in zip((m, n, k), tile, strict=True))


def expected_visits(partition, persistent):
    whole = np.arange(partition.data_parallel).repeat(partition.iterations)
    whole = whole % partition.workers if persistent else whole
    workers = dealt(partition)
    blocks = workers + (0 if persistent else partition.data_parallel)
    ranks = workers - workers[:, :1]
    writers = [partition.writers(tile) for tile in range(partition.tiles)]
    return np.column_stack(
        [
            np.ones(partition.tiles * partition.iterations, int),
            np.concatenate([whole, blocks.ravel()]),
            np.concatenate([0 * whole, ranks.ravel()]),
            np.repeat(writers, partition.iterations),
        ]
    )


@pytest.mark.parametrize("persistent", [False, True])
def test_the_device_agrees(gpu, persistent):
    small = itertools.product(range(1, 26), (1, 2, 3, 7, 9), (1, 2, 3, 4, 7, 8))
    large = itertools.product((1, 21, 303, 305, 608, 913), (2, 15), (104, 304))
    cases = [Partition(*each) for each in (*small, *large, (1, 611, 304))]
    expected = [expected_visits(each, persistent) for each in cases]
    offsets = np.cumsum([0, *map(len, expected)])
    table = [
        (each.tiles, each.iterations, each.workers, each.grid(persistent), offset)
        for each, offset in zip(cases, offsets, strict=False)
    ]
    visits = gpu.inout(np.zeros((offsets[-1], 4), np.int32))
    walk = gpu.kernel("streamk_pieces.hip", f"walk<{str(persistent).lower()}>")
    walk.launch(np.array(table, np.int32), visits, grid=len(cases), block=1024)
    actual = np.split(visits.numpy(), offsets[1:-1])
    for partition, got, wanted in zip(cases, actual, expected, strict=True):
        assert np.array_equal(got, wanted), partition
