"""The back end that runs device code on the CPU."""

from __future__ import annotations

import functools
import math
import struct
from collections import OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Contents, Dispatch, Layout, Outcome
from pytest_kernels.build.builder import Builder
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance, Request
from pytest_kernels.emulator.machine import native
from pytest_kernels.emulator.machine.checks import missing_checks
from pytest_kernels.emulator.machine.code import code_of
from pytest_kernels.emulator.machine.launches import LaunchRequest, Machine
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec import structs

# The cases of one instance run close together, so only the most recent kernels stay loaded.
_LOADED_KERNELS = 32
# A costly launch gets this share of the timeout, because a suite adds one to every instance.
_COSTLY_SHARE = 1 / 4


def _data_bytes(dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """A mask of an element's bytes, without struct padding, which a kernel need not write."""
    if dtype.subdtype:
        return np.tile(_data_bytes(dtype.base), math.prod(dtype.shape))
    held = np.full(dtype.itemsize, not dtype.fields)
    for _, member, offset in structs.members(dtype):
        held[offset : offset + member.itemsize] |= _data_bytes(member)
    return held


class EmulatedMemory:
    def __init__(self, machine: Machine, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout = layout
        self._machine = machine
        *outer, columns = layout.shape
        self._padded = (*outer, columns + layout.pad)
        size = layout.dtype.itemsize
        self.buffer = machine.allocate(
            layout.name, math.prod(outer), columns * size, self._padded[-1] * size
        )
        self.buffer.read_only = layout.read_only
        if values is None:
            return
        self._elements(self.buffer.data(), layout.dtype)[...] = values
        if layout.pad:
            self._states()[...] = native.DEFINED
        else:
            self.buffer.all_defined = True

    def _elements(self, plane: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
        return plane.view(dtype).reshape(self._padded)[..., : self.layout.shape[-1]]

    def _states(self) -> NDArray[np.uint8]:
        """The state of each byte, in the buffer's shape plus an axis for an element's bytes."""
        states = self.buffer.states().reshape(*self._padded, self.layout.dtype.itemsize)
        return states[..., : self.layout.shape[-1], :]

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        values = self._elements(self.buffer.data(), self.layout.dtype)[index].copy()
        states = None if self.buffer.all_defined else self._states()[(*index, slice(None))]
        if states is None or (states == native.DEFINED).all():
            return Contents(values)
        flaws = (native.UNWRITTEN, native.UNDEFINED)
        masks = [np.asarray(((states == f) & _data_bytes(values.dtype)).any(-1)) for f in flaws]
        return Contents(values, *(mask if mask.any() else None for mask in masks))

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        layout = self.layout
        offset = int(np.ravel_multi_index(index, self._padded)) * layout.dtype.itemsize
        message = self._machine.explain(self.buffer, offset, layout.dtype.itemsize)
        fault = message.error(f"`{layout.name}`[{', '.join(map(str, index))}]")
        assert isinstance(fault, KernelFault)
        return fault

    def free(self) -> None:
        self._machine.device.free(self.buffer)


class EmulatorBackend:
    name = "emulator"

    def __init__(self, target: Target, builder: Builder) -> None:
        self.target = target
        self._builder = builder
        self._kernels: OrderedDict[Request, tuple[Instance, LoadedKernel]] = OrderedDict()
        self._machine = Machine(target)

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> EmulatedMemory:
        return EmulatedMemory(self._machine, layout, values)

    def _kernel(self, instance: Instance) -> LoadedKernel:
        known, kernel = self._kernels.pop(instance.request, (None, None))
        if kernel is None or known is not instance:
            cached = functools.partial(self._builder.derived, instance)
            kernel = LoadedKernel(code_of(instance, cached), self.target)
        self._kernels[instance.request] = instance, kernel
        if len(self._kernels) > _LOADED_KERNELS:
            self._kernels.popitem(last=False)
        return kernel

    def launch(self, dispatch: Dispatch) -> Outcome:
        arguments = bytearray(dispatch.arguments)
        for address in dispatch.addresses:
            assert isinstance(address.memory, EmulatedMemory)
            pointer = address.memory.buffer.address + address.offset
            struct.pack_into("<Q", arguments, address.at, pointer)
        symbols = dispatch.instance.symbols
        job = LaunchRequest(
            self._kernel(dispatch.instance),
            dispatch.grid,
            dispatch.block,
            bytes(arguments),
            dispatch.shared,
            dispatch.cooperative,
            {symbols[name].linkage_name: data for name, data in dispatch.symbols.items()},
            dispatch.waivers,
            dispatch.timeout * (_COSTLY_SHARE if dispatch.is_costly else 1),
            [] if dispatch.wants_counts else None,
            dispatch.is_costly,
        )
        waived = self._machine.launch(job)
        return Outcome(waived, counts=job.counts, notes=missing_checks(dispatch.instance))

    def reset(self) -> None:
        self._machine = Machine(self.target)

    def close(self) -> None:
        self.reset()
        self._kernels.clear()
