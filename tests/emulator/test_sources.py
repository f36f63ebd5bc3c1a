"""The searches for a register's sources, against a plain search of random graphs."""

import random

import pytest

from pytest_kernels.emulator.lower.analysis import Sources
from pytest_kernels.emulator.lower.code import Code, Flushing


@pytest.mark.parametrize("seed", range(3))
def test_large_cycles_are_a_short_cut_to_the_same_sources(seed):
    choose, size = random.Random(seed), 100
    direct = {}
    # Three rings, and after each a tail. A register may also read any in an earlier ring or tail.
    for start in range(size, 7 * size, 2 * size):
        for n in range(2 * size):
            previous = start + (n - 1 if n else size - 1)
            direct[start + n] = [previous, choose.randrange(start)]
    sources = Sources(Code(64, Flushing(frozenset(), frozenset())), direct)
    for root in choose.sample(list(direct), 60):
        expected, new = set(), {root}
        while new:
            expected |= new
            new = {source for reg in new for source in direct.get(reg, ())} - expected
        assert sources.of([root]) == expected
    assert len(sources._of_cycles) == 3
