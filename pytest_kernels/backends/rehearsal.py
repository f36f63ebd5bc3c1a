"""The back end of a run that only builds.

A plain test must be run to learn which kernels it builds. Its launches are deferred until it reads
a buffer, because only then does it need their results.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

from pytest_kernels.backends.protocol import (
    Backend,
    Contents,
    Dispatch,
    HostCall,
    Layout,
    Memory,
    Outcome,
    Returned,
)
from pytest_kernels.build import disassemblies
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.embedded import store_code
from pytest_kernels.device.archs import Target
from pytest_kernels.device.program import HostFunction
from pytest_kernels.findings import KernelFault, NotEmulated

# Launches are cut short, so that a test sized for a GPU does not delay the build.
_LONGEST_LAUNCH_SECONDS = 10

Step = TypeVar("Step", Dispatch, HostCall)


class _Deferred:
    def __init__(self, layout: Layout, run_deferred: Callable[[], None]) -> None:
        self.layout = layout
        self._run_deferred = run_deferred
        self.real: Memory

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        self._run_deferred()
        return self.real.read(index)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        return self.real.explain(index)

    def free(self) -> None:
        """Does nothing: a deferred launch may need the memory, which is freed after the test."""


class Rehearsal:
    """`emulator` opens the back end for deferred launches. It is None if the target has none."""

    name = "rehearsal"

    def __init__(
        self, target: Target, builder: Builder, level: str, emulator: Callable[[], Backend] | None
    ) -> None:
        self._builder, self._level = builder, level
        self.target = target
        self._open = emulator
        self._emulator: Backend | None = None
        self._steps: list[Callable[[Backend], object]] = []

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> _Deferred:
        memory = _Deferred(layout, self._run_deferred)
        kept = None if values is None else values.copy()
        self._steps.append(lambda backend: setattr(memory, "real", backend.allocate(layout, kept)))
        return memory

    def launch(self, dispatch: Dispatch) -> Outcome:
        disassemblies.store_for(dispatch.instance, self._builder, self._level)
        self._steps.append(lambda backend: backend.launch(_on_real_memory(dispatch)))
        return Outcome()

    def expect_calls(self, function: HostFunction) -> None:
        store_code(function.library.path, self.target.arch, self._builder, self._level)

    def call(self, call: HostCall) -> Returned:
        function, returned = call.function, list[Returned]()
        self._steps.append(lambda backend: returned.append(backend.call(_on_real_memory(call))))
        if call.host_addresses or (function.result and not function.returns_error):
            self._run_deferred()
            return returned[0]
        return Returned(bytes(function.result.size if function.result else 0))

    def reset(self) -> None:
        self._steps.clear()
        if self._emulator:
            self._emulator.reset()

    def close(self) -> None:
        if self._emulator:
            self._emulator.close()

    def _run_deferred(self) -> None:
        if self._open is None:
            raise NotEmulated(f"the emulator does not support {self.target.arch}")
        self._emulator = self._emulator or self._open()
        while self._steps:
            self._steps.pop(0)(self._emulator)


def _on_real_memory(dispatch: Step) -> Step:
    addresses = []
    for address in dispatch.addresses:
        assert isinstance(address.memory, _Deferred)
        addresses.append(dataclasses.replace(address, memory=address.memory.real))
    timeout = min(dispatch.timeout, _LONGEST_LAUNCH_SECONDS)
    return dataclasses.replace(dispatch, addresses=tuple(addresses), timeout=timeout)
