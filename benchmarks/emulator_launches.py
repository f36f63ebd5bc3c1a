"""The launches that emulator_speed.py times. Each prints its figures as JSON."""

import json
import re
import time
from pathlib import Path

import numpy as np
import pytest

from pytest_kernels import assert_close


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(gpu, size, dtype, launch, repeats):
    a, b = np.random.default_rng(0).integers(-2, 3, (2, size, size)).astype(dtype)
    launch(a[:128, :128].copy(), b[:128, :128].copy(), gpu.out((128, 128), dtype), 128)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak memory figure, VmHWM.
    before, c = status_bytes("VmRSS"), gpu.out((size, size), dtype)
    times = [seconds(lambda: launch(a, b, c, size))]
    memory = (status_bytes("VmHWM") - before) / (3 * a.nbytes)
    times += [seconds(lambda: launch(a, b, c, size)) for _ in range(repeats - 1)]
    x, y = a.astype(np.float32), b.astype(np.float32)
    assert_close(c.numpy(), x @ y)
    yardstick = min(seconds(lambda: x @ y) for _ in range(5))
    print(json.dumps({"seconds": min(times), "memory": memory, "numpy": yardstick}))


@pytest.mark.parametrize("size", [256, 560])
def test_tiled(gpu, size):
    kernel = gpu.kernel("gemm.hip", "gemm<float, 16, 16, 16>")

    def launch(a, b, c, n):
        kernel.launch(a, b, c, n, n, n, grid=(n // 16, n // 16), block=(16, 16))

    measure(gpu, size, np.float32, launch, 5)


@pytest.mark.parametrize("size", [1024, 2176])
def test_mfma(gpu, size):
    kernel = gpu.kernel("gemm.hip", "mfma_gemm")

    def launch(a, b, c, n):
        kernel.launch(a, b, c, n, n, grid=(n // 128, n // 128), block=256)

    measure(gpu, size, np.float16, launch, 3 if size == 1024 else 1)
