"""A `gpu` for each build of the core that this CPU can run, and for any number of threads."""

import contextlib
import functools
import importlib
from unittest import mock

from pytest_kernels.backends.emulator import EmulatorBackend
from pytest_kernels.emulator.machine import launches, native
from pytest_kernels.runtime.gpu import Gpu
from pytest_kernels.runtime.state import GpuState, SharedDevice

CORES = native.core.variants()


@functools.cache
def _backend(target, builder, level, core):
    return EmulatorBackend(target, builder, level)


@contextlib.contextmanager
def on_core(gpu, core=native.VARIANT, threads=1, on_progress=None):
    """A fresh device like that of `gpu`."""
    module = importlib.import_module(f"pytest_kernels.emulator._core_{core}")
    like = gpu._state.device
    with mock.patch.object(native, "core", module), mock.patch.object(launches, "core", module):
        backend = _backend(gpu.target, like.builder, like.level, core)
        backend.cpu_threads, backend.on_progress = threads, on_progress
        state = GpuState(SharedDevice(backend, like.builder, like.flags, 60, level=like.level))
        try:
            yield Gpu(state, gpu._preset)
        finally:
            state.close()
