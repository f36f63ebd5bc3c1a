"""`kokkos`: drives the `kokkosp_*` callbacks of the libraries in $KOKKOS_TOOLS_LIBS."""

from __future__ import annotations

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Iterator, Sequence
from ctypes import byref, c_uint32, c_uint64, c_void_p
from typing import IO

from pytest_kernels.findings import SetupError
from pytest_kernels.runtime.events import Allocation, Copy, Fence, KernelLaunch, Span, TestSpan
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.tool import Tool

_VARIABLE = "KOKKOS_TOOLS_LIBS"
_INTERFACE_VERSION = 20211015
_CALLBACKS = (
    "init_library finalize_library begin_parallel_for end_parallel_for begin_fence end_fence "
    "push_profile_region pop_profile_region allocate_data deallocate_data begin_deep_copy "
    "end_deep_copy"
).split()
# The top byte of a device id is Kokkos's DeviceType. The emulator runs serially.
_DEVICES = {"emulator": 0, "nvidia": 2 << 24, "amd": 3 << 24}
_FENCE = ctypes.CFUNCTYPE(None, c_uint32)
_LIBC = ctypes.CDLL(None)


class _Space(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 64),)


class _Interface(ctypes.Structure):
    _fields_ = (("fence", _FENCE), ("padding", c_void_p * 31))


_HOST, _DEVICE = _Space(b"Host"), _Space(b"HIP")
# The fence that tools may call does nothing, because the plugin waits for every launch.
_INTERFACE = _Interface(_FENCE(lambda device: None))


class _Library:
    def __init__(self, path: str, place: int) -> None:
        try:
            self._library = ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_GLOBAL)
        except OSError as error:
            raise SetupError(f"cannot load a library listed in ${_VARIABLE}: {error}") from None
        if not any(hasattr(self._library, f"kokkosp_{name}") for name in _CALLBACKS):
            raise SetupError(f"{path} in ${_VARIABLE} has no `kokkosp_*` callback")
        self._handles: list[c_uint64] = []
        self._device = c_uint32()
        self.call("init_library", place, c_uint64(_INTERFACE_VERSION), c_uint32(0), None)
        # Kokkos passes the struct by value, but some releases of its sampler expect a pointer. On
        # x86-64 the struct goes on the stack and the pointer in a register, so pass both.
        self.call("provide_tool_programming_interface", c_uint32(1), byref(_INTERFACE), _INTERFACE)
        self.call("request_tool_settings", c_uint32(1), ctypes.create_string_buffer(256))

    def call(self, name: str, *arguments: object) -> None:
        if callback := getattr(self._library, f"kokkosp_{name}", None):
            callback(*arguments)

    def begin(self, span: Span) -> None:
        name = _text(span.name)
        if isinstance(span, KernelLaunch):
            self._device = c_uint32(_DEVICES[span.backend])
        if isinstance(span, KernelLaunch | Fence):
            self._handles.append(c_uint64())
            self.call(f"begin_{_verb(span)}", name, self._device, byref(self._handles[-1]))
        elif isinstance(span, Copy):
            ends = [(_DEVICE, name, _pointer(span.buffer)), (_HOST, name, None)]
            to, origin = ends if span.to_device else reversed(ends)
            self.call("begin_deep_copy", *to, *origin, c_uint64(span.nbytes))
        else:
            self.call("push_profile_region", name)

    def end(self, span: Span) -> None:
        if isinstance(span, KernelLaunch | Fence):
            self.call(f"end_{_verb(span)}", self._handles.pop())
        else:
            self.call("end_deep_copy" if isinstance(span, Copy) else "pop_profile_region")

    def data(self, name: str, buffer: Allocation) -> None:
        self.call(name, _DEVICE, _text(buffer.name), _pointer(buffer), c_uint64(buffer.nbytes))


class Kokkos(Tool):
    def __init__(self) -> None:
        paths = [path for path in os.environ.get(_VARIABLE, "").split(";") if path]
        if not paths:
            raise SetupError(f"${_VARIABLE} names no library; set it to the path of a Kokkos tool")
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `finish`
        self._libraries: list[_Library] = []
        loaded_before = set(filter(_is_loaded, paths))
        for place, path in enumerate(paths):
            # Kokkos's sampler and filter load the next library, and drive it themselves.
            if path in loaded_before or not _is_loaded(path):
                with _printing_to(self._output):
                    self._libraries.append(_Library(path, place))

    def begin(self, span: Span) -> None:
        for library in self._libraries:
            library.begin(span)

    def end(self, span: Span) -> None:
        for library in reversed(self._libraries):
            library.end(span)
        if isinstance(span, TestSpan):
            _LIBC.fflush(None)  # Flush the libraries' output so that it is captured with this test.

    def allocate(self, buffer: Allocation) -> None:
        for library in self._libraries:
            library.data("allocate_data", buffer)

    def free(self, buffer: Allocation) -> None:
        for library in self._libraries:
            library.data("deallocate_data", buffer)

    def finish(self) -> str:
        with self._output:
            with _printing_to(self._output):
                for library in self._libraries:
                    library.call("finalize_library")
            self._output.seek(0)
            return self._output.read().decode(errors="replace")

    @staticmethod
    def conclude(results: Sequence[str], toolbox: Toolbox) -> Iterator[str]:
        for printed in filter(str.strip, results):
            yield "kokkos:"
            yield from (f"  {line}" for line in printed.strip("\n").splitlines())


@contextlib.contextmanager
def _printing_to(file: IO[bytes]) -> Iterator[None]:
    """Redirects stdout to `file`. Kokkos tools print their results, which xdist would discard."""
    stdout = os.dup(1)
    _LIBC.fflush(None)
    os.dup2(file.fileno(), 1)
    try:
        yield
    finally:
        _LIBC.fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)


def _is_loaded(path: str) -> bool:
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL(path, os.RTLD_NOW | os.RTLD_NOLOAD))
    return False


def _verb(span: Span) -> str:
    return "fence" if isinstance(span, Fence) else "parallel_for"


def _text(name: str) -> bytes:
    return name.encode(errors="replace")


def _pointer(buffer: Allocation) -> c_void_p:
    """Returns a fake address that identifies a buffer to tools. It cannot be dereferenced."""
    return c_void_p((buffer.serial << 40) % (1 << 64))
