"""Random accesses, against a model of the rules, on every core and with one thread or several."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.batched import kernel_of
from support.cores import CORES, on_core
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

BLOCKS, THREADS, STEPS, BYTES, BARRIER = 4, 160, 6, 8192, 4
KERNELS = "global_4_4 global_2_1 global_16_4 global_8_2 lds_4_4 lds_2_1 lds_16_8".split()


def pattern(rng, size):
    """One block's offsets for a step: adjacent, uniform in rows, strided, reversed or random."""
    t = np.arange(THREADS)
    cells = [t, t, t, t // 16, t % 16 + t // 16 * 24, 2 * t, -t, rng.integers(0, 512, THREADS)]
    start = rng.choice([0, 1, 16, 160, 320, 480, 161])
    offsets = (start + cells[rng.integers(len(cells))]) * size % BYTES
    return np.where([t >= 0, t >= 0, t < 40, t % 3 > 0][rng.integers(4)], offsets, -1)


class Model:
    """Drops each access that would race, apart from the `spared`th. It runs the others in order."""

    def __init__(self, in_lds, wave_size, spared):
        self.in_lds, self.wave_size, self.spared = in_lds, wave_size, spared
        self.memory = np.zeros((BLOCKS if in_lds else 1, BYTES), np.uint8)
        self.accesses = defaultdict(list)
        self.races = False

    def admits(self, step, phase, block, thread, offset, size, writes, value):
        memory = block if self.in_lds else 0
        actor, places = thread // self.wave_size, range(offset, offset + size)
        unordered = [
            (was_write, byte == value[at - offset])
            for at in places
            for (s, p, b, a, was_write, byte) in self.accesses[memory, at]
            if (writes or was_write) and (b != block or (p == phase and (a != actor or s == step)))
        ]
        if unordered:
            # Two stores of one value are no race, so they make no test of it.
            is_clear = not any(writes and was_write and same for was_write, same in unordered)
            self.spared -= is_clear
            if self.spared or not is_clear:
                return False
            self.races = True
        for at in places:
            self.accesses[memory, at].append(
                (step, phase, block, actor, writes, value[at - offset])
            )
        if writes:
            self.memory[memory, offset : offset + size] = value[:size]
        else:
            value[:] = 0
            value[:size] = self.memory[memory, offset : offset + size]
        return True


def script(seed, name, lockstep_lanes, spared):
    rng, (space, *sizes) = np.random.default_rng(seed), name.split("_")
    kinds = rng.integers(0, BARRIER + 1, STEPS).astype(np.int32)
    values = rng.integers(1, 256, (STEPS, BLOCKS, THREADS, 16), np.uint8)
    offsets, expected = np.full(values.shape[:3], -1, np.int32), values.copy()
    model = Model(space == "lds", lockstep_lanes, spared)
    for step, block in np.ndindex(STEPS, BLOCKS):
        if (kind := kinds[step]) == BARRIER:
            continue
        size, phase = int(sizes[kind // 2]), list(kinds[:step]).count(BARRIER)
        for thread, offset in enumerate(pattern(rng, size).tolist()):
            value = expected[step, block, thread]
            if offset >= 0 and model.admits(
                step, phase, block, thread, offset, size, kind % 2, value
            ):
                offsets[step, block, thread] = offset
    return kinds, offsets, values, expected, model


def outcome(gpu, name, kinds, offsets, values, shape):
    buffers = gpu.inout(values), gpu.inout(np.zeros(shape, np.uint8))
    try:
        kernel_of(gpu, "scripts.hip", name).launch(
            kinds, offsets, *buffers, STEPS, grid=BLOCKS, block=THREADS
        )
    except KernelFault as fault:
        return fault.kind, str(fault)
    return tuple(buffer.numpy().tobytes() for buffer in buffers)


@pytest.mark.parametrize("name", KERNELS)
@on("system gfx90a", "nvcc sm_80")
@settings(max_examples=4, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 1 << 32), spared=st.integers(1, 60))
def test_a_script_passes_until_one_access_races(gpu, name, seed, spared):
    lockstep_lanes = 64 if gpu.target.arch == "gfx90a" else 1
    for each in (-1, spared):
        kinds, offsets, values, expected, model = script(seed, name, lockstep_lanes, each)
        outcomes = set()
        for core, threads in [(CORES[-1], 1), *((core, 3) for core in CORES)]:
            with on_core(gpu, core, threads) as device:
                outcomes.add(outcome(device, name, kinds, offsets, values, model.memory.shape))
        (result,) = outcomes
        if model.races:
            assert result[0] == "race"
        else:
            assert result == (expected.tobytes(), model.memory.tobytes())
