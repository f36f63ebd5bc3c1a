"""Random accesses and `__syncwarp` calls race exactly when plain vector clocks say so."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
READ, WRITE, SYNCWARP, BARRIER = range(4)
T = np.arange(64)


def cells(rng, action):
    """The cell of each thread, or -1. No two threads write one cell in one step."""
    chosen = T ^ rng.choice([0, 0, 0, 1, 3, 8, 31, 32])
    if action == READ and rng.random() < 0.3:
        chosen &= -rng.choice([2, 8, 32])
    return np.where(rng.random(64) < rng.choice([0.05, 0.3, 1]), chosen + 32, -1)


def masks(rng):
    lane = T % 32
    labels = [lane * 0, lane // 16, lane // 4, lane % 2, lane % 8, rng.integers(0, 2, 64)]
    teams = labels[rng.integers(len(labels))] + 100 * (T // 32)
    return ((teams[:, None] == teams) << lane).sum(axis=1).astype("u4").view("i4")


def has_race(actions, operands):
    # `clocks[a, b]` is the step before which all of b's accesses precede a.
    clocks, earlier = np.zeros((64, 64), int), []
    for step, (action, operand) in enumerate(zip(actions, operands, strict=True)):
        clocks[T, T] = step
        if action == BARRIER:
            clocks[:] = step
        elif action == SYNCWARP:
            meets = (operand[:, None] >> T % 32 & 1) * (T[:, None] // 32 == T // 32)
            clocks = (meets[:, :, None] * clocks).max(axis=1)
        else:
            for when, did, where in earlier:
                conflicts = (operand[:, None] == where) & (where >= 0) & (clocks <= when)
                if WRITE in (action, did) and conflicts.any():
                    return True
            earlier.append((step, action, operand))
    return False


@pytest.mark.parametrize("space", ["shared", "global"])
def test_verdicts(gpu, space):
    kernel, rng = kernel_of(gpu, "warps.cu", "follow_script"), np.random.default_rng(0)
    verdicts = []
    for _ in range(300):
        actions = rng.choice(4, 7, p=[0.3, 0.2, 0.45, 0.05]).astype("i4")
        operands = np.array([masks(rng) if a == SYNCWARP else cells(rng, a) for a in actions], "i4")
        memory = gpu.inout(np.zeros(128, "i4")) if space == "global" else None
        try:
            kernel.launch(actions, operands, 7, memory, gpu.out(64, "int32"), grid=1, block=64)
            verdicts.append(None)
        except KernelFault as fault:
            verdicts.append(fault.kind)
        assert verdicts[-1] == ("race" if has_race(actions, operands) else None), actions
    assert 60 < verdicts.count("race") < 240
