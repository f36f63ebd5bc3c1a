"""Compares the wall time of large launches on one thread and on every core.

usage: thread_scaling.py [ARCH]. With sm_80 it needs only nvcc, and leaves out the MFMA GEMM.
"""

import sys
import tempfile
import time
from pathlib import Path

import speed_cases
from example_launches import gpu_of
from measure import show

from pytest_kernels.cpu_share import cores

ROUNDS = 5
# For a number of cores, the speed-up that is aimed for.
TARGETS = {2: 1.8, 16: 10}


def speed_up(gpu, case) -> tuple[float, float]:
    launch, best = case.prepare(gpu), {1: 1e9, cores(): 1e9}
    for _ in range(ROUNDS):
        for threads in best:
            gpu._state.device.backend.cpu_threads, start = threads, time.perf_counter()
            launch()
            best[threads] = min(best[threads], time.perf_counter() - start)
    return best[1], best[1] / best[cores()]


def main(arch: str = "gfx90a") -> None:
    cases = {"tiled GEMM, 1024³": lambda: speed_cases.tiled(1024)}
    if arch == "gfx90a":
        cases["MFMA GEMM, 2048³"] = lambda: speed_cases.mfma(2048)
    for name in ("saxpy", "block_sums", "histogram", "global_histogram"):
        cases[f"{name}, 2²⁴ elements"] = getattr(speed_cases, name)
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            seconds, ratio = speed_up(gpu_of(arch, Path(folder)), case())
            label = f"{name} ({seconds:.3f} s), on {cores()} threads"
            show(label, ratio, "x", at_least=TARGETS.get(cores(), 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
