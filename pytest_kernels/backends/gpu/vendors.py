"""The table of GPU vendors, in the order that `auto` tries them. No driver is imported here."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    # The vendor's `Driver` class, as `module:attribute`.
    driver: str
    # The driver's device files. `auto` queries the driver if one of them exists.
    nodes: tuple[str, ...]
    # `auto` also queries the driver if LD_LIBRARY_PATH or ROCM_PATH contains this library.
    library: str
    # The variables that list the visible GPUs. The runtime reads the first that is not empty.
    visibility: tuple[str, ...]

    def showing_only(self, ordinal: int) -> dict[str, str]:
        """The variables with which a child process sees only one of this process's GPUs."""
        listed = next(filter(None, map(os.environ.get, self.visibility)), None)
        only = listed.split(",")[ordinal].strip() if listed else str(ordinal)
        return dict.fromkeys(self.visibility, only)


VENDORS = {
    "amd": Vendor(
        driver="pytest_kernels.backends.gpu.amd:HipDriver",
        nodes=("/dev/kfd", "/dev/dxg"),
        library="libamdhip64.so",
        visibility=("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    ),
    "nvidia": Vendor(
        driver="pytest_kernels.backends.gpu.nvidia:CudaDriver",
        nodes=("/dev/nvidiactl", "/dev/dxg"),
        library="libcuda.so.1",
        visibility=("CUDA_VISIBLE_DEVICES",),
    ),
}
