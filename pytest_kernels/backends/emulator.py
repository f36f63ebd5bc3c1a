"""The back end that runs device code on the CPU."""

from __future__ import annotations

import math
import struct
from collections import OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Contents, Dispatch, Layout, Outcome
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.instance import Instance, Request
from pytest_kernels.emulator import native
from pytest_kernels.emulator.kernel import Kernel
from pytest_kernels.emulator.machine import Job, Machine
from pytest_kernels.findings import KernelFault
from pytest_kernels.spec.archs import Target

# Cases of one instance run close together, so a few loaded kernels serve any number of instances.
_LOADED_KERNELS = 32


class EmulatedMemory:
    def __init__(self, machine: Machine, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout = layout
        self._machine = machine
        itemsize, count = layout.dtype.itemsize, math.prod(layout.shape)
        self._columns = layout.shape[-1] if layout.pad and layout.shape else count
        rows = math.prod(layout.shape[:-1]) if layout.pad else 1
        self._pitch = (self._columns + layout.pad) * itemsize
        self.buffer = machine.allocate(layout.name, rows, self._columns * itemsize, self._pitch)
        self.buffer.read_only = layout.read_only
        if values is not None:
            self.buffer.write_rows(np.ascontiguousarray(values).reshape(-1).view(np.uint8))

    def read(self) -> Contents:
        shape, dtype = self.layout.shape, self.layout.dtype
        data, states = (np.empty(math.prod(shape) * dtype.itemsize, np.uint8) for _ in range(2))
        has_flaws = self.buffer.read_rows(data, states)
        values = data.view(dtype).reshape(shape)
        if not has_flaws:
            return Contents(values)
        states = states.reshape(*shape, dtype.itemsize)
        masks = [np.asarray((states == s).any(-1)) for s in (native.UNWRITTEN, native.UNDEFINED)]
        return Contents(values, *(mask if mask.any() else None for mask in masks))

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        layout, machine = self.layout, self._machine
        row, column = divmod(int(np.ravel_multi_index(index, layout.shape)), self._columns)
        offset = row * self._pitch + column * layout.dtype.itemsize
        finding = machine.device.explain(self.buffer, offset, layout.dtype.itemsize)
        fault = machine.wording(finding).error(f"`{layout.name}`[{', '.join(map(str, index))}]")
        assert isinstance(fault, KernelFault)
        return fault

    def free(self) -> None:
        self._machine.device.free(self.buffer)


class EmulatorBackend:
    name = "emulator"

    def __init__(self, target: Target, builder: Builder) -> None:
        self.target = target
        self._builder = builder
        self._kernels: OrderedDict[Request, Kernel] = OrderedDict()
        self._machine = Machine(target)

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> EmulatedMemory:
        return EmulatedMemory(self._machine, layout, values)

    def _kernel(self, instance: Instance) -> Kernel:
        kernel = self._kernels.pop(instance.request, None)
        if kernel is None or kernel.instance is not instance:
            kernel = Kernel(instance, self.target, self._builder)
        self._kernels[instance.request] = kernel
        if len(self._kernels) > _LOADED_KERNELS:
            self._kernels.popitem(last=False)
        return kernel

    def launch(self, dispatch: Dispatch) -> Outcome:
        arguments = bytearray(dispatch.arguments)
        for address in dispatch.addresses:
            assert isinstance(address.memory, EmulatedMemory)
            pointer = address.memory.buffer.address + address.offset
            struct.pack_into("<Q", arguments, address.at, pointer)
        job = Job(
            self._kernel(dispatch.instance),
            dispatch.grid,
            dispatch.block,
            bytes(arguments),
            dispatch.shared,
            dispatch.cooperative,
            dispatch.symbols,
            dispatch.waivers,
            dispatch.timeout,
        )
        return Outcome(self._machine.launch(job))

    def reset(self) -> None:
        self._machine = Machine(self.target)

    def close(self) -> None:
        self.reset()
        self._kernels.clear()
