"""A `gpu` for each toolchain, wave size and optimisation level that shapes the IR differently."""

import contextlib
import functools
from pathlib import Path

import pytest

from pytest_kernels.backends.emulator import EmulatorBackend
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.device.archs import modelled_target, vendor_of
from pytest_kernels.runtime.gpu import Gpu, Preset
from pytest_kernels.runtime.state import GpuState, SharedDevice

BOTH = ("system gfx90a", "recent gfx1030")


def on(*variants):
    """Each is a toolchain, an arch, maybe a level, and flags, as in "recent gfx90a isa -O0"."""
    ids = [variant.replace(" -", " ").replace(" ", "-") for variant in variants]
    return pytest.mark.parametrize("variant", variants, ids=ids)


@functools.cache
def _device(builddir, hipcc, arch, flags, level="ir"):
    target = modelled_target(arch, vendor_of(arch))
    toolchain = Nvcc() if vendor_of(arch) == "nvidia" else Hipcc(hipcc)
    builder = Builder(builddir, toolchain, run_id=None, timeout=600)
    return SharedDevice(EmulatorBackend(target, builder, level), builder, flags, 60, level=level)


@pytest.fixture(name="builddir")
def builddir_fixture(request, shared_builddir):
    return Path(request.config.getoption("kernel_builddir") or shared_builddir).absolute()


@contextlib.contextmanager
def opened_gpu(request, variant, builddir):
    toolchain, arch, *flags = variant.split()
    hipcc = request.getfixturevalue("recent_hipcc") if toolchain == "recent" else None
    level = flags.pop(0) if flags and flags[0] in ("auto", "isa") else "ir"
    state = GpuState(_device(builddir, hipcc, arch, tuple(flags), level))
    yield Gpu(state, Preset(request.path.parent))
    state.close()


@pytest.fixture(name="gpu")
def gpu_fixture(request, variant, builddir):
    with opened_gpu(request, variant, builddir) as gpu:
        yield gpu
