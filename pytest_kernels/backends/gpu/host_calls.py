"""Calls host functions in the child process. host_support.h is the other side of this."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from typing import Any

from pytest_kernels.backends.gpu.driver import Driver, DriverError
from pytest_kernels.device.launch import Dim3

# The process is replaced once functions have left this much device memory behind.
_MOST_LEAKED_BYTES = 256 << 20
# Host memory starts at a multiple of this, as device memory does.
_ALIGNMENT = 256


@dataclass(frozen=True)
class CallStep:
    """One call. `arguments` already holds the addresses of device memory."""

    library: str
    # The folder to load the library from, and the test's own folder and environment.
    folder: str
    working_folder: str
    environment: Mapping[str, str]
    symbol: str
    arguments: bytes
    offsets: Sequence[int]
    result_size: int
    returns_error: bool
    streams: Sequence[int]
    # The contents of each block of host memory, and each pointer's place, block and offset.
    blocks: Mapping[int, bytes]
    host_pointers: Sequence[tuple[int, int, int]]
    # The address and size of the memory to clear just before a timed call.
    flush: tuple[int, int] | None = None


@dataclass(frozen=True)
class SeenLaunch:
    linkage_name: str
    grid: Dim3
    block: Dim3
    shared: int
    # The error's name if the runtime refused the launch, or else empty.
    error: str
    # The registers, static shared bytes, local bytes and largest block, from NVIDIA's runtime.
    attributes: tuple[int, int, int, int]
    # None if the launch was refused, or only recorded in a graph.
    seconds: float | None


@dataclass(frozen=True)
class CallReply:
    result: bytes
    error_name: str
    blocks: Mapping[int, bytes]
    launches: Sequence[SeenLaunch]
    # Whether the function never asked for the error of the last launch that was refused.
    has_unread_error: bool


class _Launch(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("shared", c_size_t), ("grid", c_uint * 3), ("block", c_uint * 3)),
        *(("error", c_int), ("attributes", c_int * 4), ("milliseconds", ctypes.c_float)),
        *(("start", c_void_p), ("stop", c_void_p)),
    )


class HostCalls:
    """The libraries and the host memory of one test."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._libraries: dict[str, Any] = {}
        self._blocks: dict[int, Any] = {}
        self._leaked = 0

    def call(self, step: CallStep) -> CallReply:
        if os.environ != step.environment:
            os.environ.clear()
            os.environ.update(step.environment)
        library = self._library(step)
        os.chdir(step.working_folder)
        arguments = ctypes.create_string_buffer(step.arguments)
        for at in step.streams:
            c_void_p.from_buffer(arguments, at).value = library.pytest_kernels_stream()
        for key, data in step.blocks.items():
            ctypes.memmove(self._block(key, len(data)), data, len(data))
        for at, key, offset in step.host_pointers:
            c_void_p.from_buffer(arguments, at).value = self._block(key, 0) + offset
        base, result = ctypes.addressof(arguments), ctypes.create_string_buffer(step.result_size)
        pointers = (c_void_p * len(step.offsets))(*(base + offset for offset in step.offsets))
        library.pytest_kernels_begin_call()
        if step.flush:
            self._driver.clear(*step.flush)
        library[step.symbol](pointers, result)
        has_unread_error = bool(library.pytest_kernels_end_call())
        self._driver.synchronize()
        code = int.from_bytes(result.raw, "little") if step.returns_error else 0
        return CallReply(
            result.raw,
            _error_name(library, code),
            {key: ctypes.string_at(self._block(key, 0), len(b)) for key, b in step.blocks.items()},
            _launches(library),
            has_unread_error,
        )

    def reset(self) -> bool:
        """Unloads the libraries. Returns False if only a new process would be free of them."""
        loader = ctypes.CDLL(None)
        loader.dlopen.restype = c_void_p
        for library in self._libraries.values():
            self._leaked += library.pytest_kernels_release()
            loader.dlclose(c_void_p(library._handle))
        paths, self._libraries, self._blocks = [*self._libraries], {}, {}
        is_left = any(loader.dlopen(os.fsencode(p), os.RTLD_NOLOAD | os.RTLD_LAZY) for p in paths)
        return not is_left and self._leaked < _MOST_LEAKED_BYTES

    def _library(self, step: CallStep) -> Any:
        if step.library in self._libraries:
            return self._libraries[step.library]
        os.chdir(step.folder)
        try:
            library = self._libraries[step.library] = ctypes.CDLL(step.library)
        except OSError as error:
            raise DriverError(f"cannot load the host code: {error}") from None
        library.pytest_kernels_release.restype = c_size_t
        library.pytest_kernels_stream.restype = c_void_p
        library.pytest_kernels_error_name.restype = c_char_p
        library.pytest_kernels_launch.restype = POINTER(_Launch)
        return library

    def _block(self, key: int, size: int) -> int:
        if key not in self._blocks:
            self._blocks[key] = ctypes.create_string_buffer(size + _ALIGNMENT)
        address = ctypes.addressof(self._blocks[key])
        return address + -address % _ALIGNMENT


def _error_name(library: Any, code: int) -> str:
    return library.pytest_kernels_error_name(code).decode() if code else ""


def _launches(library: Any) -> list[SeenLaunch]:
    seen: list[SeenLaunch] = []
    while pointer := library.pytest_kernels_launch(len(seen)):
        launch = pointer.contents
        seen.append(
            SeenLaunch(
                (launch.name or b"a kernel").decode(errors="replace"),
                tuple(launch.grid),
                tuple(launch.block),
                launch.shared,
                _error_name(library, launch.error),
                tuple(launch.attributes),
                launch.milliseconds / 1000 if launch.milliseconds >= 0 else None,
            )
        )
    return seen
