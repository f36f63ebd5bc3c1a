"""AMD GPUs, through hip-python 6, 7 or 10."""

from __future__ import annotations

import ctypes
import importlib
import operator
import os
import re
from pathlib import Path
from typing import Any

from pytest_kernels.backends.gpu.driver import Card, DriverError
from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3

_FAULTS = {
    "hipErrorIllegalAddress": "out-of-bounds",
    "hipErrorLaunchTimeOut": "hang",
    "hipErrorAssert": "trap",
    "hipErrorLaunchFailure": "trap",
}
_LAUNCH_ERRORS = (
    "hipErrorInvalidValue",
    "hipErrorInvalidConfiguration",
    "hipErrorLaunchOutOfResources",
    "hipErrorCooperativeLaunchTooLarge",
    # A launch call returns this if the block exceeds the kernel's launch bounds, or if the GPU
    # does not support cooperative launches.
    "hipErrorLaunchFailure",
)
# After ROCm 6.2, `hipModuleLaunchKernel` refuses a larger grid, even where `<<<>>>` accepts it.
_MODULE_GRID = (2**31 - 1, 65536, 65536)
_HINTS = {
    "hipErrorNoDevice": "no AMD GPU is visible",
    "hipErrorOutOfMemory": "the GPU is out of memory",
    "hipErrorNoBinaryForGpu": "the code object is for another GPU, or too new for this ROCm",
    "hipErrorCooperativeLaunchTooLarge": "all blocks of a cooperative grid must fit on the GPU",
}


class HipDriver:
    def __init__(self) -> None:
        # With a core limit of 0, as ours is, ROCm 7 does not abort at a fault unless told to. It
        # would withhold the cause, report a GPU hang as a trap, and notice only seconds later.
        os.environ.setdefault("HIP_SKIP_ABORT_ON_GPU_ERROR", "0")
        try:
            self._hip: Any = importlib.import_module("hip").hip
        except ImportError as error:
            raise DriverError(f"cannot import hip-python: {error}") from None
        # Code objects are kept alive, since the runtime may read them long after loading.
        self._images: dict[int, bytes] = {}

    def cards(self) -> list[Card]:
        (count,) = self._call("hipGetDeviceCount")
        major, minor = divmod(self._call("hipRuntimeGetVersion")[0] // 100_000, 100)
        cards: list[Card] = []
        for ordinal in range(count):
            cards.append(_card(self._properties(ordinal), cards, f"HIP {major}.{minor}"))
        return cards

    def open(self, ordinal: int) -> None:
        self._call("hipSetDevice", ordinal)

    def allocate(self, size: int) -> int:
        return int(self._call("hipMalloc", size)[0])

    def free(self, address: int) -> None:
        self._call("hipFree", address)

    def pin(self, host: int, size: int) -> None:
        self._call("hipHostRegister", host, size, 0)

    def upload(self, address: int, host: int, size: int) -> None:
        self._call("hipMemcpyHtoDAsync", address, host, size, None)

    def download(self, host: int, address: int, size: int) -> None:
        self._call("hipMemcpyDtoHAsync", host, address, size, None)

    def clear(self, address: int, size: int) -> None:
        self._call("hipMemsetAsync", address, 0, size, None)

    def load(self, image: bytes) -> Any:
        (module,) = self._call("hipModuleLoadData", image)
        self._images[id(module)] = image
        return module

    def unload(self, module: Any) -> None:
        self._call("hipModuleUnload", module)
        del self._images[id(module)]

    def function(self, module: Any, name: str) -> Any:
        return self._call("hipModuleGetFunction", module, name.encode())[0]

    def variable(self, module: Any, name: str) -> tuple[int, int] | None:
        status, *outputs = self._try("hipModuleGetGlobal", module, name.encode())
        if status.name == "hipErrorNotFound":
            return None
        _check("hipModuleGetGlobal", status)
        return int(outputs[0]), int(outputs[1])

    def launch(
        self, function: Any, grid: Dim3, block: Dim3, shared: int, params: int, cooperative: bool
    ) -> None:
        # Arguments go in `params`: hip-python's `extra=` misaligns structs, and the cooperative
        # launch has no such parameter.
        name = "hipModuleLaunchCooperativeKernel" if cooperative else "hipModuleLaunchKernel"
        extra = () if cooperative else (None,)
        (status,) = self._try(name, function, *grid, *block, shared, None, params or None, *extra)
        is_large = any(map(operator.gt, grid, _MODULE_GRID))
        if status.name == "hipErrorInvalidValue" and is_large and not cooperative:
            name = "hipExtModuleLaunchKernel"
            status = self._hip.hipError_t(_launch_by_threads(function, grid, block, shared, params))
        if status.name in _LAUNCH_ERRORS:
            # A kernel can trap before its launch call returns, which then gives the same error as
            # a refusal. Only a fault's error is sticky, so the next call tells them apart.
            self.synchronize()
            raise DriverError(_explain(name, status), "bad-launch")
        _check(name, status)

    def synchronize(self) -> None:
        self._call("hipDeviceSynchronize")

    def event(self) -> Any:
        return self._call("hipEventCreate")[0]

    def record(self, event: Any) -> None:
        self._call("hipEventRecord", event, None)

    def elapsed(self, start: Any, end: Any) -> float:
        return float(self._call("hipEventElapsedTime", start, end)[0]) / 1000

    def _properties(self, ordinal: int) -> Any:
        try:
            return self._call("hipGetDeviceProperties", ordinal)[0]
        except TypeError:
            # Before hip-python 10 the caller must pass the struct to fill.
            properties = self._hip.hipDeviceProp_t()
            self._call("hipGetDeviceProperties", properties, ordinal)
            return properties

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *outputs = self._try(name, *arguments)
        _check(name, status)
        return list(outputs)

    def _try(self, name: str, *arguments: Any) -> Any:
        try:
            return getattr(self._hip, name)(*arguments)
        except RuntimeError as error:
            # hip-python loads the library and looks up a function only when it is first called.
            raise DriverError(f"ROCm 6 or later is required: {error}") from None


def _launch_by_threads(function: Any, grid: Dim3, block: Dim3, shared: int, params: int) -> int:
    """Calls `hipExtModuleLaunchKernel`, which hip-python lacks, in the library that it loaded."""
    loaded = re.search(r"/.*/libamdhip64\.so.*", Path("/proc/self/maps").read_text())
    try:
        launch = ctypes.CDLL(loaded[0] if loaded else "libamdhip64.so").hipExtModuleLaunchKernel
    except (OSError, AttributeError) as error:
        raise DriverError(f"this ROCm cannot launch the grid {grid}: {error}") from None
    pointer, number = ctypes.c_void_p, ctypes.c_uint32
    launch.argtypes = [pointer, *[number] * 6, ctypes.c_size_t, *[pointer] * 5, number]
    threads = map(operator.mul, grid, block)
    return int(launch(int(function), *threads, *block, shared, None, params, None, None, None, 0))


def _check(name: str, status: Any) -> None:
    if status:
        raise DriverError(_explain(name, status), _FAULTS.get(status.name))


def _explain(name: str, status: Any) -> str:
    said = f"{name} gave {status.name}"
    return f"{_HINTS[status.name]} ({said})" if status.name in _HINTS else said


def _card(properties: Any, earlier: list[Card], driver: str) -> Card:
    arch = _text(properties.gcnArchName).partition(":")[0]
    target = Target(
        arch,
        wave_size=properties.warpSize,
        cus=properties.multiProcessorCount,
        lds_bytes=properties.sharedMemPerBlock,
    )
    place = f"{properties.pciDomainID:04x}:{properties.pciBusID:02x}:{properties.pciDeviceID:02x}"
    # The partitions of one MI300 differ only in their PCI function, which HIP does not report.
    partition = sum(card.identity.startswith(place) for card in earlier)
    return Card(
        name=_text(properties.name) or "AMD GPU",
        identity=f"{place}.{partition}",
        target=target,
        driver=driver,
    )


def _text(field: bytes | str) -> str:
    text = field if isinstance(field, str) else field.decode(errors="replace")
    return text.partition("\0")[0]
