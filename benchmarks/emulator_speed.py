"""Compares the emulator's CPU time on one thread, with every check on, with pocl, C and numpy."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import speed_cases
from example_launches import REPEATS, gpu_of, seconds
from measure import run, show
from speed_cases import HERE, Case
from threadpoolctl import threadpool_limits

# As in plain_loops.c. It fills whole tiles, because rocPRIM uses unset keys in a partial one.
KEYS = 4352 * 3840
ROUNDS = 3


def status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def compile_c(folder: Path, name: str, *libraries: str) -> Path:
    if not (folder / name).exists():
        run("cc", "-O2", HERE / f"{name}.c", "-o", folder / name, *libraries)
    return folder / name


def side_by_side(folder: Path, case: Case, *rivals: Callable[[], float]) -> list[float]:
    """The best seconds of the emulator and of each rival. They take turns, as load varies."""
    launch = case.prepare(gpu_of("gfx90a", folder))
    timers = lambda: min(seconds(launch) for _ in range(REPEATS)), *rivals
    return np.min([[timer() for timer in timers] for _ in range(ROUNDS)], axis=0).tolist()


def pocl_seconds(folder: Path, case: Case) -> float:
    files = [folder / f"{n}.bin" for n in range(len(case.arrays))]
    for array, file in zip(case.arrays, files, strict=True):
        array.tofile(file)
    kernel = HERE / "baselines.cl", case.entry.partition("<")[0]
    shape = case.size, *case.grid, *case.block
    usage = run(compile_c(folder, "opencl_launch", "-lOpenCL"), *kernel, REPEATS, *shape, *files)
    output = np.fromfile(files[-1], case.arrays[-1].dtype)
    np.testing.assert_array_equal(output, case.expected.ravel())
    return float(usage.output)


def loop_seconds(folder: Path, name: str) -> float:
    return float(run(compile_c(folder, "plain_loops"), name).output)


def show_growth(folder: Path, large: Case, usual: Case, usual_seconds: float) -> None:
    gpu = gpu_of("gfx90a", folder)
    usual.prepare(gpu)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak memory figure, VmHWM.
    before, launch = status_bytes("VmRSS"), large.prepare(gpu)
    memory = (status_bytes("VmHWM") - before) / sum(array.nbytes for array in large.arrays)
    work = (large.size / usual.size) ** 3
    per_work = min(seconds(launch) for _ in range(2)) / usual_seconds / work
    show(f"  time per unit of work, at {work:.1f} times the work", per_work, "x", at_most=1.2)
    show("  memory there, against its buffers", memory, "x", at_most=10)


def tiled(folder: Path) -> None:
    case = speed_cases.tiled()
    rivals = partial(pocl_seconds, folder, case), partial(loop_seconds, folder, "gemm")
    ours, pocl, loop = side_by_side(folder, case, *rivals)
    show("tiled fp32 GEMM, 256³", ours, "s")
    show("  against pocl", ours / pocl, "x", at_most=0.8)
    show("  against a cc -O2 triple loop", ours / loop, "x", at_most=8)
    show_growth(folder, speed_cases.tiled(560), case, ours)


def mfma(folder: Path) -> None:
    case = speed_cases.mfma()
    a, b, _ = (array.astype(np.float32) for array in case.arrays)
    with threadpool_limits(1):
        ours, theirs = side_by_side(
            folder, case, lambda: min(seconds(lambda: a @ b) for _ in range(REPEATS))
        )
    show("MFMA fp16 GEMM, 1024³", ours, "s")
    show("  against numpy's fp32 matmul", ours / theirs, "x", at_most=6)
    show_growth(folder, speed_cases.mfma(2176), case, ours)


def long_arrays(folder: Path) -> None:
    for name in ("saxpy", "block_sums", "histogram", "global_histogram"):
        case = getattr(speed_cases, name)()
        ours, pocl = side_by_side(folder, case, partial(pocl_seconds, folder, case))
        show(f"{name}, 2²⁴ elements", ours, "s")
        show("  against pocl", ours / pocl, "x", at_most=2)


def sort(folder: Path) -> None:
    command = sys.executable, "-m", "pytest_kernels", "run", HERE / "rocprim_sort.hip", KEYS
    ours = float(run(*command, cwd=folder).output.split()[0])
    show("rocPRIM's radix sort, 16.7 million keys", ours, "s")
    show("  against a cc -O2 radix sort", ours / loop_seconds(folder, "sort"), "x", at_most=10)


def main() -> None:
    os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["PYTEST_KERNELS_THREADS"] = "1"
    if not Path("/usr/include/CL/cl.h").exists():
        sys.exit("the baselines need pocl: install ocl-icd-opencl-dev and pocl-opencl-icd")
    parts = {part.__name__: part for part in (tiled, mfma, long_arrays, sort)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
