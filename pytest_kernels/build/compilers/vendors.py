"""The compiler of each vendor."""

from __future__ import annotations

from pytest_kernels.build.compilers.amd.hipcc import Hipcc
from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.build.toolchain import Toolchain


def toolchains(hipcc: str | None, nvcc: str | None) -> tuple[Toolchain, ...]:
    """A compiler need not be installed unless something is built with it."""
    return Hipcc(hipcc), Nvcc(nvcc)
