"""A test's time on a GPU."""

from __future__ import annotations

import statistics

from pytest_kernels.backends.gpu.backend import GpuBackend
from pytest_kernels.runtime.bench import Bench

_WARM_UPS = 3


def time_on_gpu(bench: Bench, repeats: int) -> dict[str, float]:
    """Of all its launches together, with rates if its op tells what it moves and computes."""
    backend = bench.device.backend
    assert isinstance(backend, GpuBackend)
    samples = backend.time(_WARM_UPS + repeats)[_WARM_UPS:]
    low, median, high = statistics.quantiles(samples, method="inclusive")
    timing = {
        "median_us": median * 1e6,
        "spread_us": (high - low) * 1e6,
        "min_us": min(samples) * 1e6,
        "repeats": repeats,
    }
    nbytes, flops = bench.work() if median else (None, None)
    if nbytes is not None:
        timing["gb_per_s"] = nbytes / median / 1e9
    if flops is not None:
        timing["tflop_per_s"] = flops / median / 1e12
    return timing
