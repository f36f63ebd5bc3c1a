"""Timing a test's launches on a GPU."""

from __future__ import annotations

import statistics

from pytest_kernels.backends.gpu.backend import GpuBackend
from pytest_kernels.runtime.buffer import locate
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec.op import In, InOut, Out

_WARM_UPS = 3
# How many times a kernel must read or write each kind of tensor, for the GB/s figure.
_TRANSFERS = {In: 1, Out: 1, InOut: 2}


def time_on_gpu(state: GpuState, repeats: int) -> dict[str, float]:
    """Statistics of the summed time of a test's launches, with GB/s and TFLOP/s where known."""
    backend = state.device.backend
    assert isinstance(backend, GpuBackend)
    samples = backend.time(_WARM_UPS + repeats)[_WARM_UPS:]
    low, median, high = statistics.quantiles(samples, method="inclusive")
    if not median:  # No launch completed, as after a waived fault.
        return {}
    timing = {
        "median_us": median * 1e6,
        "spread_us": (high - low) * 1e6,
        "min_us": min(samples) * 1e6,
        "repeats": repeats,
    }
    if problem := state.problem:
        nbytes = sum(
            buffer.nbytes * _TRANSFERS.get(type(problem.tensors[name].tensor), 0)
            for name, buffer in state.tensors.items()
            if locate(buffer)[0].memory is not None
        )
        timing["gb_per_s"] = nbytes / median / 1e9
        if (flops := problem.flops()) is not None:
            timing["tflop_per_s"] = flops / median / 1e12
    return timing
