"""Compares the CPU time of the example kernels, emulated as CUDA and as HIP.

An argument names a build directory to keep.
"""

import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measure import ROOT, run, show

from pytest_kernels.backends.emulator import EmulatorBackend
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.device.archs import modelled_target, vendor_of
from pytest_kernels.emulator import front_ends
from pytest_kernels.runtime.gpu import Gpu, Preset
from pytest_kernels.runtime.state import GpuState, SharedDevice

CUDA, WAVE64, WAVE32 = ARCHS = "sm_80", "gfx90a", "gfx1030"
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


def gpu_of(arch: str, folder: Path) -> Gpu:
    builder = Builder(folder, Nvcc() if arch == CUDA else Hipcc(None), run_id=None, timeout=600)
    backend = EmulatorBackend(modelled_target(arch, vendor_of(arch)), builder)
    return Gpu(GpuState(SharedDevice(backend, builder, (), timeout=600)), Preset(ROOT / "kernels"))


def seconds(function) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def compare(case, gpus: dict[str, Gpu]) -> None:
    """The targets take turns, so that other load on the machine slows them alike."""
    launches = {}
    for arch, gpu in gpus.items():
        launches[arch], output, expected = case(gpu)
        launches[arch]()
        np.testing.assert_allclose(output.numpy(), expected, rtol=1e-5)
    rounds = [[seconds(launches[arch]) for arch in ARCHS] for _ in range(REPEATS)]
    best = dict(zip(ARCHS, np.min(rounds, axis=0), strict=True))
    show(f"{case.__name__} as {CUDA}", best[CUDA], "s")
    show(
        f"  against {WAVE32}, whose waves are as wide", best[CUDA] / best[WAVE32], "x", at_most=1.3
    )
    show(
        f"  against {WAVE64}, with half as many waves", best[CUDA] / best[WAVE64], "x", at_most=1.3
    )


def time_lowering(folder: Path) -> None:
    source, output = Path(__file__).with_name("cub_sort.cu"), folder / "cub_sort.ptx"
    compiled = run("nvcc", f"-arch={CUDA}", "-ptx", "-lineinfo", source, "-o", output)
    text, target = output.read_bytes(), modelled_target(CUDA, "nvidia")
    count = len(re.findall(rb"^\s*[@a-z].*;", text, re.M))
    lowering = min(
        seconds(partial(front_ends.lower_kernel, text, "sort", target)) for _ in range(3)
    )
    show(f"lowering CUB's block radix sort, of {count} instructions", lowering, "s")
    show("  against the time that nvcc takes to write them", lowering / compiled.cpu, "x")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(sys.argv[1] if sys.argv[1:] else temporary).absolute()
        for case in (gemm, silu, row_sums):
            compare(case, {arch: gpu_of(arch, folder) for arch in ARCHS})
        time_lowering(folder)


if __name__ == "__main__":
    main()
