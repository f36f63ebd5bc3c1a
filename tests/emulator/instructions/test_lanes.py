"""Shuffles, ballots and votes, in full and partial waves."""

import itertools

import numpy as np
import pytest
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

VARIANTS = (*BOTH, "recent gfx90a -O0")
X = np.random.default_rng(0).integers(2**20, size=128, dtype=np.int32)
PARTIAL = 86


def run(gpu, which, threads, by=0, width=0):
    y = gpu.out(threads, "int64")
    kernel = gpu.kernel("lanes.hip", "lanes", flags=["-DHIP_ENABLE_WARP_SYNC_BUILTINS"])
    kernel.launch(which, X, y, by, width, grid=1, block=threads)
    return y.numpy().tolist()


def mask(flags):
    bits = sum(bool(flag) << lane for lane, flag in enumerate(flags))
    return bits - (bits >> 63 << 64)


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


# By the kernel's case: the lane that lane `at` of a group reads.
SHUFFLES = {
    0: lambda at, by, width: by % width,
    1: lambda at, by, width: at - by if at >= by else at,
    2: lambda at, by, width: at + by if at + by < width else at,
    **dict.fromkeys((3, 4, 5, 6), lambda at, by, width: at ^ by),
}
# The kernel's case, and what a lane gets, given its wave's values.
VOTES = {
    "ballot": (7, lambda wave, lane: mask(wave & 1)),
    "divergent_ballot": (8, lambda wave, lane: mask(wave & 3 == 3) if wave[lane] & 2 else -1),
    "any_all": (9, lambda wave, lane: any(wave % 40 == 0) + 2 * all(wave % 40 != 1)),
    "syncthreads_count": (11, lambda wave, lane: sum(X[:PARTIAL] & 1)),
    "syncthreads_and": (12, lambda wave, lane: 1),
    "syncthreads_or": (13, lambda wave, lane: 2),
    "after_divergence": (14, lambda wave, lane: collatz(wave[lane ^ 1] % 50 + 1)),
    "readlane": (15, lambda wave, lane: wave[3]),
    "lanemask": (16, lambda wave, lane: lane),
    "peers": (17, lambda wave, lane: mask(wave % 5 == wave[lane] % 5)),
}
RECENT_VOTES = {
    "match_any": (18, VOTES["peers"][1]),
    "shfl_sync": (19, lambda wave, lane: wave[lane ^ 1]),
}


def check_vote(gpu, which, expected):
    size = gpu.target.wave_size
    waves = np.split(X[:PARTIAL], range(size, PARTIAL, size))
    lanes = [expected(wave, lane) for wave in waves for lane in range(len(wave))]
    assert run(gpu, which, PARTIAL) == lanes


@on(*VARIANTS)
def test_shuffles(gpu):
    for which, width in itertools.product(SHUFFLES, (2, 8, gpu.target.wave_size)):
        for by in (0, 1, width // 2, width - 1):
            sources = [t - t % width + SHUFFLES[which](t % width, by, width) for t in range(128)]
            assert run(gpu, which, 128, by, width) == X[sources].tolist(), (which, by, width)


@pytest.mark.parametrize("name", VOTES)
@on(*VARIANTS)
def test_vote(gpu, name):
    check_vote(gpu, *VOTES[name])


@pytest.mark.parametrize("name", RECENT_VOTES)
@on("recent gfx1030")
def test_recent_vote(gpu, name):
    check_vote(gpu, *RECENT_VOTES[name])


@on(*VARIANTS)
def test_lane_id_and_wave_size(gpu):
    check_vote(gpu, 10, lambda wave, lane: lane + 100 * gpu.target.wave_size)
