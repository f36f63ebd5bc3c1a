"""The table of GPU vendors, in the order that `auto` tries them. No driver is imported here."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    """`driver` and `toolchain` are written as `module:attribute`."""

    # The vendor's `Driver` class.
    driver: str
    # The vendor's `Toolchain` class. Its constructor takes the compiler's path, or None.
    toolchain: str
    # The driver's device files. `auto` queries the driver if one of them exists.
    nodes: tuple[str, ...]
    # `auto` also queries the driver if LD_LIBRARY_PATH or ROCM_PATH contains this library.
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
