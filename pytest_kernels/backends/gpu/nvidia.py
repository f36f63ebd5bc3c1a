"""NVIDIA's driver API, through cuda-bindings."""

from __future__ import annotations

import importlib
from typing import Any

from pytest_kernels.backends.gpu.driver import Card, DriverError
from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3

# The kind of finding for each error, by the error's name without `CUDA_ERROR_`.
_KINDS = {
    "ILLEGAL_ADDRESS": "out-of-bounds",
    "INVALID_ADDRESS_SPACE": "out-of-bounds",
    "MISALIGNED_ADDRESS": "misaligned",
    "ASSERT": "trap",
    "ILLEGAL_INSTRUCTION": "trap",
    "INVALID_PC": "trap",
    "HARDWARE_STACK_ERROR": "trap",
    "LAUNCH_FAILED": "trap",
    "LAUNCH_TIMEOUT": "hang",
    "LAUNCH_OUT_OF_RESOURCES": "bad-launch",
    "COOPERATIVE_LAUNCH_TOO_LARGE": "bad-launch",
}
_LAUNCH_KINDS = {**_KINDS, "INVALID_VALUE": "bad-launch"}
_NULL_STREAM = 0
_NAME_BYTES = 256


class CudaDriver:
    def __init__(self) -> None:
        try:
            self._api: Any = importlib.import_module("cuda.bindings.driver")
        except ImportError:
            raise DriverError(
                "cannot import cuda-bindings; run pip install 'pytest-kernels[nvidia]'"
            ) from None
        try:
            self._call("cuInit", 0)
        except (RuntimeError, OSError):
            raise DriverError("NVIDIA's driver library, libcuda.so.1, cannot be loaded") from None
        # The dynamic shared memory that each function has been allowed, by its handle.
        self._allowed: dict[int, int] = {}

    def cards(self) -> list[Card]:
        return [self._card(ordinal) for ordinal in range(self._call("cuDeviceGetCount"))]

    def open(self, ordinal: int) -> None:
        context = self._call("cuDevicePrimaryCtxRetain", self._call("cuDeviceGet", ordinal))
        self._call("cuCtxSetCurrent", context)

    def allocate(self, size: int) -> int:
        return int(self._call("cuMemAlloc", size))

    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    def pin(self, host: int, size: int) -> None:
        self._call("cuMemHostRegister", host, size, 0)

    def upload(self, address: int, host: int, size: int) -> None:
        self._call("cuMemcpyHtoDAsync", address, host, size, _NULL_STREAM)

    def download(self, host: int, address: int, size: int) -> None:
        self._call("cuMemcpyDtoHAsync", host, address, size, _NULL_STREAM)

    def clear(self, address: int, size: int) -> None:
        self._call("cuMemsetD8Async", address, 0, size, _NULL_STREAM)

    def load(self, image: bytes) -> Any:
        return self._call("cuModuleLoadData", image)

    def unload(self, module: Any) -> None:
        # The driver may reuse the handles of this module's functions for other functions.
        self._allowed.clear()
        self._call("cuModuleUnload", module)

    def function(self, module: Any, name: str) -> Any:
        return self._call("cuModuleGetFunction", module, name.encode())

    def variable(self, module: Any, name: str) -> tuple[int, int] | None:
        status, address, size = self._api.cuModuleGetGlobal(module, name.encode())
        if status.name == "CUDA_ERROR_NOT_FOUND":
            return None
        self._check("cuModuleGetGlobal", status, _KINDS)
        return int(address), size

    def launch(
        self, function: Any, grid: Dim3, block: Dim3, shared: int, params: int, cooperative: bool
    ) -> None:
        # A function must opt in to use more than 48 KiB of static plus dynamic shared memory.
        if shared > self._allowed.get(int(function), 0):
            limit = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, limit, shared, kinds=_LAUNCH_KINDS)
            self._allowed[int(function)] = shared
        arguments = (function, *grid, *block, shared, _NULL_STREAM, params)
        if cooperative:
            self._call("cuLaunchCooperativeKernel", *arguments, kinds=_LAUNCH_KINDS)
        else:
            self._call("cuLaunchKernel", *arguments, 0, kinds=_LAUNCH_KINDS)

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def event(self) -> Any:
        return self._call("cuEventCreate", 0)

    def record(self, event: Any) -> None:
        self._call("cuEventRecord", event, _NULL_STREAM)

    def elapsed(self, start: Any, end: Any) -> float:
        return float(self._call("cuEventElapsedTime", start, end)) / 1000

    def _card(self, ordinal: int) -> Card:
        device = self._call("cuDeviceGet", ordinal)

        def ask(name: str) -> int:
            attribute = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._call("cuDeviceGetAttribute", attribute, device))

        target = Target(
            arch=f"sm_{ask('COMPUTE_CAPABILITY_MAJOR')}{ask('COMPUTE_CAPABILITY_MINOR')}",
            wave_size=ask("WARP_SIZE"),
            cus=ask("MULTIPROCESSOR_COUNT"),
            lds_bytes=ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        name = self._call("cuDeviceGetName", _NAME_BYTES, device).partition(b"\0")[0].decode()
        # The parts of a partitioned card share a PCI address, but not a UUID.
        identity = bytes(self._call("cuDeviceGetUuid", device).bytes).hex()
        major, minor = divmod(self._call("cuDriverGetVersion") // 10, 100)
        return Card(name, identity, target, f"CUDA {major}.{minor}")

    def _call(self, name: str, *arguments: object, kinds: dict[str, str] = _KINDS) -> Any:
        status, *results = getattr(self._api, name)(*arguments)
        self._check(name, status, kinds)
        return results[0] if results else None

    def _check(self, call: str, status: Any, kinds: dict[str, str]) -> None:
        if status:
            meaning = self._api.cuGetErrorString(status)[1] or b"unknown error"
            kind = kinds.get(status.name.removeprefix("CUDA_ERROR_"))
            raise DriverError(f"{meaning.decode()} ({status.name} from {call})", kind)
