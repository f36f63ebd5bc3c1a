"""Says why a program has called NVIDIA's driver, which is not emulated."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from pytest_kernels.device.archs import DEFAULT_CUDA_ARCH, vendor_of

_NVIDIA_LIBRARY = re.compile(r"lib(cu[a-z]|nv[a-z]|npp|nccl)")
# This is in the runtime's table of errors.
_IN_THE_RUNTIME = b"cudaErrorInsufficientDriver\0"


def has_own_runtime(file: Path) -> bool:
    """Whether a file is linked to CUDA's runtime statically, and is not one of NVIDIA's own."""
    with contextlib.suppress(OSError):
        image = file.read_bytes()
        is_static = _IN_THE_RUNTIME in image and b"libcudart.so." not in image
        return is_static and not _NVIDIA_LIBRARY.match(file.name)
    return False


def static_runtime(name: str, arch: str) -> str:
    arch = arch if vendor_of(arch) == "nvidia" else DEFAULT_CUDA_ARCH
    return (
        f"{name} is linked to CUDA's runtime statically, as nvcc does by default, so nothing in it"
        f" can be checked; compile and link it with the flags that `pytest-kernels flags --arch"
        f" {arch}` prints"
    )


def what_is_missing(function: str, caller: Path) -> str:
    if _NVIDIA_LIBRARY.match(caller.name):
        return f"{caller.name}, which needs NVIDIA's driver"
    return f"the function `{function}` of CUDA's driver API"
