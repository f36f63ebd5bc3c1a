"""Compares a GEMM that its own launcher starts with the same GEMM through `entry`.

A launcher runs in another process, so the CPU time is that of the whole process tree. Arguments go
to pytest.
"""

import re
import sys
import tempfile
import time

import numpy as np
import psutil
from measure import pytest, show

SIZE, REPEATS = 256, 30
A = np.ones((SIZE, SIZE), np.float32)


def cpu_seconds():
    children = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in children)


def measure(launch):
    launch()
    start = cpu_seconds()
    for _ in range(REPEATS):
        launch()
    print(f"seconds={(cpu_seconds() - start) / REPEATS}")


def test_entry(gpu):
    kernel, c = gpu.kernel("launcher.hip", "gemm<float, 16, 16, 16>"), gpu.out(A.shape, "fp32")
    measure(lambda: kernel.launch(A, A, c, *[SIZE] * 3, grid=[SIZE // 16] * 2, block=(16, 16)))


def test_host(gpu):
    function, c = gpu.function("launcher.hip", "launch_gemm"), gpu.out(A.shape, "fp32")
    measure(lambda: function(A, A, c, SIZE, gpu.stream))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = "-s", "--kernel-backend=emulator", f"--kernel-builddir={folder}", *sys.argv[1:]
        output = pytest(__file__, *options).output
    entry, host = map(float, re.findall(r"seconds=(\S+)", output))
    show(f"a {SIZE}³ GEMM through entry", 1000 * entry, "ms")
    show("  through host=, in comparison", host / entry, "x", at_most=1.1)


if __name__ == "__main__":
    main()
