"""Compares the emulator's CPU time, with every check on, with C, OpenCL and numpy baselines."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from measure import pytest, run, show

HERE = Path(__file__).parent


def emulate(folder: Path, name: str, size: int) -> dict[str, float]:
    """Runs one test in its own process, so that other tests do not affect its peak memory."""
    test = f"{HERE / 'emulator_launches.py'}::test_{name}[{size}]"
    output = pytest("-s", "--kernel-backend=emulator", f"--kernel-builddir={folder}", test).output
    return json.loads(output[output.index("{") : output.index("}") + 1])


def compile_c(folder: Path, name: str, *libraries: str) -> Path:
    run("cc", "-O2", HERE / f"{name}.c", "-o", folder / name, *libraries)
    return folder / name


def compare_with_opencl(folder: Path, seconds: float) -> None:
    if not Path("/usr/include/CL/cl.h").exists():
        print("pocl and Oclgrind: install ocl-icd-opencl-dev, pocl-opencl-icd and oclgrind")
        return
    program = compile_c(folder, "opencl_gemm", "-lOpenCL")
    show("  against pocl, with no checks", seconds / float(run(program, 256, 3).output), "x")
    if shutil.which("oclgrind"):
        # Oclgrind takes minutes at size 256, so it runs at 64 and the time is scaled by the work.
        slow = 64 * float(run("oclgrind", "--data-races", "--uninitialized", program, 64, 1).output)
        show("  Oclgrind, with checks (64³, times 64), against it", slow / seconds, "x")


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["POCL_MAX_PTHREAD_COUNT"] = "1"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        usual, large = (emulate(folder, "tiled", size) for size in (256, 560))
        loop = float(run(compile_c(folder, "triple_loop"), 256).output)
        show("tiled fp32 GEMM, 256³", usual["seconds"], "s")
        show("  against a cc -O2 triple loop", usual["seconds"] / loop, "x", at_most=10)
        compare_with_opencl(folder, usual["seconds"])
        per_work = large["seconds"] / usual["seconds"] / (560 / 256) ** 3
        show("  time per unit of work at 560³, 10.5 times the work", per_work, "x", at_most=1.2)
        show("  memory at 560³, against its buffers", large["memory"], "x", at_most=10)

        usual, large = (emulate(folder, "mfma", size) for size in (1024, 2176))
        show("MFMA fp16 GEMM, 1024³", usual["seconds"], "s")
        show("  against numpy's fp32 matmul", usual["seconds"] / usual["numpy"], "x", at_most=50)
        per_work = large["seconds"] / usual["seconds"] / (2176 / 1024) ** 3
        show("  time per unit of work at 2176³, 9.6 times the work", per_work, "x", at_most=1.2)
        show("  memory at 2176³, against its buffers", large["memory"], "x", at_most=10)


if __name__ == "__main__":
    main()
