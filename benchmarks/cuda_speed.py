"""Compares the CPU time of the example kernels, emulated as CUDA and as HIP.

An argument names a build directory to keep.
"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from example_launches import best_seconds, gemm, gpu_of, row_sums, seconds, silu
from measure import run, show

from pytest_kernels.device.archs import modelled_target
from pytest_kernels.emulator import front_ends
from pytest_kernels.runtime.gpu import Gpu

CUDA, WAVE64, WAVE32 = ARCHS = "sm_80", "gfx90a", "gfx1030"


def compare(case, gpus: dict[str, Gpu]) -> None:
    best = best_seconds(case, gpus)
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
