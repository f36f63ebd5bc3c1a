"""A wrapper that reports a back end's operations to a listener. It is used only if there is one."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from pytest_kernels.backends.protocol import (
    Address,
    Backend,
    Contents,
    Dispatch,
    HostCall,
    Layout,
    Memory,
    Outcome,
    Returned,
)
from pytest_kernels.findings import KernelFault
from pytest_kernels.runtime.events import (
    Allocation,
    Copy,
    Fence,
    KernelLaunch,
    Listener,
    new_allocation,
)

_ALL = slice(None)


class _ObservedMemory:
    def __init__(self, real: Memory, buffer: Allocation, listener: Listener) -> None:
        self.real, self.layout = real, real.layout
        self._buffer, self._listener = buffer, listener

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        pairs = zip(
            self.layout.shape, (*index[:-1], *[_ALL] * len(self.layout.shape)), strict=False
        )
        kept = math.prod(len(range(size)[key]) for size, key in pairs if isinstance(key, slice))
        copy = Copy(self._buffer.name, self._buffer, kept * self.layout.dtype.itemsize, False)
        with self._listener.during(copy):
            return self.real.read(index)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        return self.real.explain(index)

    def free(self) -> None:
        self.real.free()
        self._listener.free(self._buffer)


class EventBackend:
    def __init__(self, backend: Backend, listener: Listener) -> None:
        self.name, self.target = backend.name, backend.target
        self.reset, self.close = backend.reset, backend.close
        self.expect_calls = backend.expect_calls
        self._backend, self._listener = backend, listener

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> Memory:
        elements = math.prod(layout.shape[:-1]) * (layout.shape[-1] + layout.pad)
        buffer = new_allocation(layout.name, elements * layout.dtype.itemsize)
        self._listener.allocate(buffer)
        try:
            copy = None if values is None else Copy(buffer.name, buffer, values.nbytes, True)
            with self._listener.during(copy) if copy else contextlib.nullcontext():
                real = self._backend.allocate(layout, values)
        except BaseException:
            self._listener.free(buffer)
            raise
        return _ObservedMemory(real, buffer, self._listener)

    def launch(self, dispatch: Dispatch) -> Outcome:
        request, listener = dispatch.instance.request, self._listener
        shape = dispatch.grid, dispatch.block, dispatch.shared
        launch = KernelLaunch(request.entry, request.source, request.arch, self.name, *shape)
        dispatch = replace(dispatch, addresses=_real(dispatch.addresses))
        listener.begin(launch)
        try:
            outcome = self._backend.launch(dispatch)
            if outcome.seconds is not None:
                launch = replace(launch, gpu_seconds=outcome.seconds)
            fence = Fence(launch.name)
            listener.begin(fence)
            listener.end(fence)
        finally:
            listener.end(launch)
        return outcome

    def call(self, call: HostCall) -> Returned:
        """The call's own observer reports its launches."""
        returned = self._backend.call(replace(call, addresses=_real(call.addresses)))
        fence = Fence(call.function.request.entry)
        self._listener.begin(fence)
        self._listener.end(fence)
        return returned


def _real(addresses: Sequence[Address]) -> tuple[Address, ...]:
    real = []
    for address in addresses:
        assert isinstance(address.memory, _ObservedMemory)
        real.append(Address(address.at, address.memory.real, address.offset))
    return tuple(real)
