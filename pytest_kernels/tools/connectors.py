"""`roctx`, `nvtx` and `vtune`: mark tests, regions, launches and copies as profiler ranges."""

from __future__ import annotations

import ctypes
import importlib
from abc import ABC, abstractmethod
from typing import Any

from pytest_kernels.findings import SetupError
from pytest_kernels.runtime.events import Copy, Fence, Span
from pytest_kernels.tools.tool import Tool

_DOMAIN = "pytest-kernels"


class _Connector(Tool, ABC):
    def begin(self, span: Span) -> None:
        if isinstance(span, Copy):
            self.push(f"copy {span.name} to {'device' if span.to_device else 'host'}")
        elif not isinstance(span, Fence):
            self.push(span.name)

    def end(self, span: Span) -> None:
        if not isinstance(span, Fence):
            self.pop()

    @abstractmethod
    def push(self, name: str) -> None: ...

    @abstractmethod
    def pop(self) -> None: ...


class Roctx(_Connector):
    def __init__(self) -> None:
        # rocprofv3 preloads a library of its own, and sees no call that goes to libroctx64.so.
        self._api: Any = ctypes.CDLL(None)
        if hasattr(self._api, "roctxRangePushA"):
            return
        self._api = _binding("rocm.bindings.roctx", "rocm-bindings-systems")
        # Without the library, the binding would print a traceback at every call and not raise.
        if not self._api.has_symbol("roctxRangePushA"):
            raise SetupError("libroctx64.so is missing or unusable; install ROCm's roctracer")

    def push(self, name: str) -> None:
        self._api.roctxRangePushA(name.encode(errors="replace"))

    def pop(self) -> None:
        self._api.roctxRangePop()


class Nvtx(_Connector):
    def __init__(self) -> None:
        self._api = _binding("nvtx", "nvtx")

    def push(self, name: str) -> None:
        self._api.push_range(name, domain=_DOMAIN)

    def pop(self) -> None:
        self._api.pop_range(domain=_DOMAIN)


class Vtune(_Connector):
    def __init__(self) -> None:
        self._api = _binding("ittapi.native", "ittapi")
        self._domain = self._api.Domain(_DOMAIN)

    def push(self, name: str) -> None:
        self._api.task_begin(self._domain, self._api.StringHandle(name), None, None)

    def pop(self) -> None:
        self._api.task_end(self._domain)


def _binding(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(f"{error}; to get it, run pip install {package}") from None
