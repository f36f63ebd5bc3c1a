"""Launches of example kernels, for the benchmarks that compare two ways of emulating them.

Each case returns its launch, its output and the expected values.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
from measure import ROOT

from pytest_kernels.backends.emulator import EmulatorBackend
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.device.archs import modelled_target, vendor_of
from pytest_kernels.runtime.gpu import Gpu, Preset
from pytest_kernels.runtime.state import GpuState, SharedDevice

REPEATS = 7
X = np.random.default_rng(0).integers(-2, 3, 1 << 21).astype(np.float32)


def gemm(gpu):
    kernel, n = gpu.kernel("gemm/gemm.hip", "gemm<float, 32, 64, 8>"), 256
    a, c = X[: n * n].reshape(n, n), gpu.out((n, n), "float32")
    arguments = a, a, c, *[n] * 6, 1.0, 0.0
    return partial(kernel.launch, *arguments, grid=(n // 64, n // 32), block=(16, 16)), c, a @ a


def silu(gpu):
    kernel = gpu.kernel("activation/activation.hip", "activation<Silu, float, 256>")
    y = gpu.out(X.shape, "float32")
    return (
        partial(kernel.launch, X, y, X.size, grid=X.size // 256, block=256),
        y,
        X / (1 + np.exp(-X)),
    )


def row_sums(gpu):
    kernel, rows = gpu.kernel("reduce/reduce.hip", "reduce<Sum, float, float, 256>"), 1024
    x, y = X.reshape(rows, -1), gpu.out(rows, "float32")
    return partial(kernel.launch, x, y, x.shape[1], x.shape[1], grid=rows, block=256), y, x.sum(1)


def gpu_of(arch: str, folder: Path, level: str = "ir") -> Gpu:
    toolchain = Nvcc() if vendor_of(arch) == "nvidia" else Hipcc(None)
    builder = Builder(folder, toolchain, run_id=None, timeout=600)
    backend = EmulatorBackend(modelled_target(arch, vendor_of(arch)), builder, level)
    device = SharedDevice(backend, builder, (), timeout=600, level=level)
    return Gpu(GpuState(device), Preset(ROOT / "kernels"))


def seconds(function) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def best_seconds(case, gpus: dict[str, Gpu]) -> dict[str, float]:
    """The devices take turns, so that other load on the machine slows them alike."""
    launches = []
    for gpu in gpus.values():
        launch, output, expected = case(gpu)
        launch()
        np.testing.assert_allclose(output.numpy(), expected, rtol=1e-5)
        launches.append(launch)
    rounds = [list(map(seconds, launches)) for _ in range(REPEATS)]
    return dict(zip(gpus, np.min(rounds, axis=0), strict=True))
