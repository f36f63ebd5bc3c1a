"""The child process. It runs batches of steps on a driver, and leaves all checks to the worker."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import pickle
import pkgutil
import resource
import select
import signal
from collections.abc import Sequence
from typing import Any

from pytest_kernels import garbage_collection
from pytest_kernels.backends.gpu.driver import Card, Driver, DriverError
from pytest_kernels.backends.gpu.host_calls import CallReply, CallStep, HostCalls
from pytest_kernels.backends.gpu.waiting import is_ready
from pytest_kernels.device.launch import Dim3


class Server:
    """Each public method is a step. `at` is an offset into memory shared with the worker."""

    def __init__(self, driver: Driver, staging: mmap.mmap) -> None:
        self._driver = driver
        self._staging = staging
        self._host = ctypes.addressof(ctypes.c_char.from_buffer(staging))
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, dict[str, Any]] = {}
        self._events: list[Any] = []
        self._host_calls = HostCalls(driver)

    def cards(self) -> list[Card]:
        return self._driver.cards()

    def open(self, identity: str) -> None:
        identities = [card.identity for card in self.cards()]
        if identity not in identities:
            raise DriverError(f"the GPU {identity} is no longer visible")
        self._driver.open(identities.index(identity))
        with contextlib.suppress(DriverError):
            self._driver.pin(self._host, len(self._staging))
        self._events = [self._driver.event(), self._driver.event()]

    def allocate(self, size: int) -> int:
        return self._driver.allocate(size)

    def free(self, address: int) -> None:
        self._driver.free(address)

    def upload(self, address: int, at: int, size: int) -> None:
        self._driver.upload(address, self._host + at, size)

    def download(self, address: int, at: int, size: int) -> None:
        self._driver.download(self._host + at, address, size)

    def clear(self, address: int, size: int) -> None:
        self._driver.clear(address, size)

    def load(self, module: str, image: bytes) -> None:
        self._modules[module] = self._driver.load(image)
        self._functions[module] = {}

    def unload(self, module: str) -> None:
        del self._functions[module]
        self._driver.unload(self._modules.pop(module))

    def prepare(self, module: str, name: str) -> None:
        self._functions[module][name] = self._driver.function(self._modules[module], name)

    def variable(self, module: str, name: str) -> tuple[int, int] | None:
        return self._driver.variable(self._modules[module], name)

    def launch(
        self,
        kernel: tuple[str, str],
        shape: tuple[Dim3, Dim3, int, bool],
        arguments: bytes,
        offsets: Sequence[int],
    ) -> None:
        driver, (module, name), (grid, block, shared, cooperative) = self._driver, kernel, shape
        held = ctypes.create_string_buffer(arguments)
        base = ctypes.addressof(held)
        pointers = (ctypes.c_void_p * len(offsets))(*(base + offset for offset in offsets))
        params = ctypes.addressof(pointers) if offsets else 0
        driver.record(self._events[0])
        driver.launch(self._functions[module][name], grid, block, shared, params, cooperative)
        driver.record(self._events[1])

    def call(self, step: CallStep) -> CallReply:
        # The function may use a stream that does not wait for the uploads.
        self._driver.synchronize()
        return self._host_calls.call(step)

    def unload_functions(self) -> bool:
        return self._host_calls.reset()

    def wait(self) -> None:
        self._driver.synchronize()

    def elapsed(self) -> float:
        return self._driver.elapsed(*self._events)


def _die_with_worker(liveness: int) -> None:
    """Has Linux kill this process when the worker's end of the pipe closes, even in a driver call.

    PR_SET_PDEATHSIG is not used, as it also fires when the thread that started this process ends.
    """
    fcntl.fcntl(liveness, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(liveness, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(liveness, fcntl.F_SETFL, os.O_ASYNC)
    poller = select.poll()
    poller.register(liveness)
    if poller.poll(0):
        os._exit(0)


def main(driver: str, *descriptors: str) -> None:
    """Serves batches of steps. A reply is (last result, None or the error's (message, kind))."""
    liveness, staging, inward, outward = map(int, descriptors)
    _die_with_worker(liveness)
    # Core dumps are off: ROCm aborts at each memory fault, and would dump all of the GPU's memory.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, replies = os.fdopen(inward, "rb"), os.fdopen(outward, "wb")
    server, poller = None, select.poll()
    poller.register(requests, select.POLLIN)
    while requests.peek(1):
        steps, result, failure = pickle.load(requests), None, None
        try:
            if server is None:
                with garbage_collection.starting_up():
                    server = Server(pkgutil.resolve_name(driver)(), mmap.mmap(staging, 0))
            for name, *arguments in steps:
                result = getattr(server, name)(*arguments)
        except DriverError as error:
            failure = str(error), error.kind
        pickle.dump((result, failure), replies)
        replies.flush()
        is_ready(poller, 0)
