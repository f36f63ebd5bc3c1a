"""The table of GPU vendors, in the order that `auto` tries them. It imports none of them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    """`driver` and `toolchain` are written as `module:attribute`."""

    # A `Driver` class.
    driver: str
    # A `Toolchain` class. It takes the compiler's path, or None.
    toolchain: str
    # The kernel driver's files. Where none exists, `auto` does not start a process to ask.
    nodes: tuple[str, ...]
    # It also asks if the environment points to this library, which may need no such file.
    library: str


VENDORS = {
    "amd": Vendor(
        driver="pytest_kernels.backends.gpu.amd:HipDriver",
        toolchain="pytest_kernels.build.compilers.amd.hipcc:Hipcc",
        nodes=("/dev/kfd", "/dev/dxg"),
        library="libamdhip64.so",
    ),
    "nvidia": Vendor(
        driver="pytest_kernels.backends.gpu.nvidia:CudaDriver",
        toolchain="pytest_kernels.build.compilers.nvidia.nvcc:Nvcc",
        nodes=("/dev/nvidiactl", "/dev/dxg"),
        library="libcuda.so.1",
    ),
}
