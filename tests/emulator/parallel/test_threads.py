"""A launch has the same outcome on any number of threads, and on each build of the core."""

from pathlib import Path

import numpy as np
import pytest
from support.batched import kernel_of
from support.cores import CORES, on_core
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault
from pytest_kernels.emulator.machine import progress

BLOCKS, THREADS = 2048, 128
X = np.random.default_rng(0).standard_normal(BLOCKS * THREADS).astype(np.float32)
LAST = np.arange(X.size) >= X.size - THREADS


def launch(gpu, name, x=X, blocks=BLOCKS):
    y = gpu.inout(np.zeros(2 if name == "counts" else X.size, np.float32))
    kernel_of(gpu, "threads.hip", name).launch(x, y, grid=blocks, block=THREADS)
    return y.numpy()


def outcome(gpu, capsys, name, threads, counts):
    with on_core(gpu, threads=threads) as device:
        device._state.measurements.counts = counts
        try:
            result = launch(device, name).tobytes()
        except KernelFault as fault:
            result = f"{fault.kind}: {fault}"
        return result, capsys.readouterr().out, device._state.measurements.metrics()


def the_outcome(gpu, capsys, name, counts=False):
    first, *others = (outcome(gpu, capsys, name, threads, counts) for threads in (1, 2, 7))
    assert others == [first, first]
    return first


def tree_sums(x):
    while x.shape[1] > 1:
        x = np.add(*np.hsplit(x, 2))
    return x[:, 0]


STARTS = {
    "in_place": 2 * X,
    "late_write": np.where(LAST, X, 0),
    "float_sum": X.reshape(-1, 2).cumsum(0)[-1],
    "counts": np.uint32([(1 << 20) + sum(X[200064:] <= 0), sum(X > 0)]).view(np.float32),
    "tickets": np.append(np.uint32(BLOCKS).view(np.float32), X[::THREADS]),
    "block_sums": tree_sums(X.reshape(BLOCKS, THREADS)),
}
FINDINGS = {
    "strays": ("out-of-bounds", "block (1500, 0, 0)"),
    "reads_a_neighbour": ("race", "(699, 0, 0)"),
    "reads_a_sum": ("race", "(1000, 0, 0)"),
    "counts_in_its_row": ("race", "(1234, 0, 0)"),
    "past_the_tile": ("out-of-bounds", "(1234, 0, 0)"),
    "leaves_lds": ("uninitialized", "(1234, 0, 0)"),
    "late_lds_race": ("race", "(1234, 0, 0)"),
}


@pytest.mark.parametrize("name", STARTS)
@on("system gfx90a", "nvcc sm_80")
def test_outputs_are_those_of_blocks_in_order(gpu, capsys, name):
    output, _, _ = the_outcome(gpu, capsys, name)
    np.testing.assert_array_equal(np.frombuffer(output, "f4")[: STARTS[name].size], STARTS[name])


@pytest.mark.parametrize("name", FINDINGS)
@on("system gfx90a", "system gfx90a isa")
def test_the_finding_is_that_of_blocks_in_order(gpu, capsys, name):
    kind, words = FINDINGS[name]
    message, _, _ = the_outcome(gpu, capsys, name)
    assert message.startswith(kind)
    assert words in message


@on("system gfx90a")
def test_blocks_print_once_and_in_order(gpu, capsys):
    assert the_outcome(gpu, capsys, "prints")[:2] == (X.tobytes(), "781\n1562\n")


@on("system gfx90a")
def test_each_access_is_counted_once(gpu, capsys):
    assert the_outcome(gpu, capsys, "in_place", counts=True)[2]["global_bytes"] == 3 * X.nbytes


@pytest.mark.parametrize("threads", [1, 4])
@on("system gfx90a")
def test_a_launch_uses_its_threads_and_ends_them_when_interrupted(gpu, monkeypatch, threads):
    def running():
        return len([*Path("/proc/self/task").iterdir()])

    def interrupt(process, report):
        if report and report.finished:
            raise KeyboardInterrupt(running())

    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    with on_core(gpu, threads=threads, on_progress=interrupt) as device:
        kernel, before = kernel_of(device, "threads.hip", "slow"), running()
        x = np.zeros(1 << 24, np.float32)
        with pytest.raises(KeyboardInterrupt) as caught:
            kernel.launch(x, device.out(x.shape, "fp32"), grid=x.size // THREADS, block=THREADS)
        assert caught.value.args == (before + threads - 1,)
        np.testing.assert_array_equal(launch(device, "in_place"), 2 * X)


@pytest.mark.parametrize("name", ["arithmetic", "matrix"])
@on("system gfx90a")
def test_every_core_gives_the_same_bits(gpu, name):
    any_bits = np.random.default_rng(0).integers(0, 1 << 32, 1 << 13, np.uint32).view(np.float32)
    x, outputs = np.append(X[: 1 << 13], any_bits if name == "arithmetic" else X), set()
    for core in CORES:
        with on_core(gpu, core) as device:
            outputs.add((y := launch(device, name, x, BLOCKS // 16)).tobytes())
        assert np.unique(y).size > y.size // 4
    assert len(outputs) == 1
