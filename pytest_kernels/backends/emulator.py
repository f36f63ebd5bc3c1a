"""The back end that runs device code on the CPU."""

from __future__ import annotations

import contextlib
import functools
import io
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.byte_states import contents_of, explained
from pytest_kernels.backends.protocol import (
    Contents,
    Dispatch,
    HostCall,
    Layout,
    Outcome,
    Returned,
    with_pointers,
)
from pytest_kernels.build import disassemblies
from pytest_kernels.build.builder import Builder
from pytest_kernels.device import levels, stored_ir
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance, Request
from pytest_kernels.device.launch import ProgressListener
from pytest_kernels.device.program import HostFunction
from pytest_kernels.emulator.machine import native
from pytest_kernels.emulator.machine.checks import missing_checks
from pytest_kernels.emulator.machine.code import code_of
from pytest_kernels.emulator.machine.launches import LaunchRequest, Machine
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.probed import ProbedCode
from pytest_kernels.findings import KernelFault, NotEmulated, SetupError, TooCostly

if TYPE_CHECKING:
    from pytest_kernels.backends.hosted_emulator import HostedEmulator, HostedMemory
    from pytest_kernels.coverage.recorder import Probes

# The cases of one instance run close together, so only the most recent kernels stay loaded.
_LOADED_KERNELS = 32
# A costly launch gets this share of the timeout, because a suite adds one to every instance.
_COSTLY_SHARE = 1 / 4
# A test's steps are kept for a replay only while their inputs total less than this.
_MOST_KEPT_BYTES = 256 << 20
_ENDINGS = (KernelFault, NotEmulated, TooCostly)


class LocalMemory:
    """A buffer in this process."""

    def __init__(self, machine: Machine, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout = layout
        self._machine = machine
        *outer, columns = layout.shape
        self._padded = (*outer, columns + layout.pad)
        size = layout.dtype.itemsize
        self.buffer = machine.allocate(
            layout.name, math.prod(outer), columns * size, self._padded[-1] * size
        )
        self.buffer.read_only, self.address = layout.read_only, self.buffer.address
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
        return contents_of(values, states)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        layout = self.layout
        offset = int(np.ravel_multi_index(index, self._padded)) * layout.dtype.itemsize
        message = self._machine.explain(self.buffer, offset, layout.dtype.itemsize)
        return explained(message, layout.name, index)

    def free(self) -> None:
        self._machine.device.free(self.buffer)


class EmulatedMemory:
    """A buffer as the test holds it. `real` changes if the test moves to another process."""

    def __init__(self, layout: Layout, on_free: Callable[[EmulatedMemory], None]) -> None:
        self.layout, self._on_free = layout, on_free
        self.real: LocalMemory | HostedMemory

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        return self.real.read(index)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        return self.real.explain(index)

    def free(self) -> None:
        self._on_free(self)


class EmulatorBackend:
    """A test runs in this process until it needs a host function, and then in that function's.

    The move replays the test's steps so far, which also restores the pointers that kernels stored,
    device variables, and the origins of undefined values.
    """

    name = "emulator"

    def __init__(
        self,
        target: Target,
        builder: Builder,
        level: str = levels.AUTO,
        cpu_threads: int = 1,
        on_progress: ProgressListener | None = None,
    ) -> None:
        self.target, self._level = target, level
        self.cpu_threads, self.on_progress = cpu_threads, on_progress
        self._builder = builder
        self._kernels: OrderedDict[Request, tuple[Instance, LoadedKernel]] = OrderedDict()
        self._machine = Machine(target)
        # It is started by the first test that needs it, and `_hosted` is set while a test uses it.
        self._started: HostedEmulator | None = None
        self._hosted: HostedEmulator | None = None
        self._steps: list[Callable[[], object]] = []
        self._input_bytes = 0

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> EmulatedMemory:
        memory = EmulatedMemory(layout, self._free)
        self._place(memory, values)
        self._input_bytes += 0 if values is None else values.nbytes
        if self._keeps_steps:
            # A case's inputs are read-only, but a plain test may change its own before a replay.
            may_change = values is not None and (values.flags.writeable or values.base is not None)
            kept = values.copy() if values is not None and may_change else values
            self._steps.append(functools.partial(self._place, memory, kept))
        return memory

    @property
    def _keeps_steps(self) -> bool:
        return not self._hosted and self._input_bytes <= _MOST_KEPT_BYTES

    def _place(self, memory: EmulatedMemory, values: NDArray[Any] | None) -> None:
        if self._hosted:
            memory.real = self._hosted.allocate(memory.layout, values)
        else:
            memory.real = LocalMemory(self._machine, memory.layout, values)

    def _free(self, memory: EmulatedMemory) -> None:
        memory.real.free()
        del memory.real
        if self._keeps_steps:
            self._steps.append(memory.free)

    def _kernel(self, instance: Instance) -> LoadedKernel:
        known, kernel = self._kernels.pop(instance.request, (None, None))
        if kernel is None or known is not instance:
            cached = functools.partial(self._builder.derived, instance)
            disassembly = functools.partial(disassemblies.of_instance, instance, self._builder)
            code = code_of(instance, cached, disassembly)
            if (probes := self._probes(instance)) and instance.probed and instance.probed.irs:
                (file,) = instance.probed.irs
                probed = ProbedCode(file, functools.partial(stored_ir.load, file), probes)
                code = replace(code, probed=probed)
            kernel = LoadedKernel(code, self.target, self._level)
        self._kernels[instance.request] = instance, kernel
        if len(self._kernels) > _LOADED_KERNELS:
            self._kernels.popitem(last=False)
        return kernel

    def _probes(self, instance: Instance) -> Probes | None:
        recorder, file = self._builder.coverage, instance.probed and instance.probed.map
        return recorder.probes(file, instance.request.folder) if recorder and file else None

    def launch(self, dispatch: Dispatch) -> Outcome:
        if self._keeps_steps:
            self._steps.append(functools.partial(self.launch, dispatch))
        symbols = dispatch.instance.symbols
        probes = self._probes(dispatch.instance) if dispatch.instance.assembly_lines else None
        on_lines = probes.add_lines if probes and probes.can_add() else None
        job = LaunchRequest(
            self._kernel(dispatch.instance),
            dispatch.grid,
            dispatch.block,
            _arguments(dispatch),
            dispatch.shared,
            dispatch.cooperative,
            {symbols[name].linkage_name: data for name, data in dispatch.symbols.items()},
            dispatch.waivers,
            _launch_seconds(dispatch),
            [] if dispatch.wants_counts or on_lines else None,
            dispatch.is_costly,
            on_lines,
            cpu_threads=self.cpu_threads,
            on_progress=self.on_progress,
        )
        waived = (self._hosted or self._machine).launch(job)
        counts = job.counts if dispatch.wants_counts else None
        return Outcome(waived, counts=counts, notes=missing_checks(dispatch.instance) | job.notes)

    def expect_calls(self, function: HostFunction) -> None:
        if self._hosted:
            return
        if not self._keeps_steps:
            raise SetupError(
                f"this test has passed over {_MOST_KEPT_BYTES >> 20} MiB to kernels, which is too"
                " much to move to a host function's process; call `gpu.function` before them"
            )
        if self._started is None:
            # Imported late, because most runs call no host function.
            from pytest_kernels.backends.hosted_emulator import HostedEmulator
            from pytest_kernels.standin.emulation import Emulation

            emulation = Emulation(
                self.target,
                self._builder,
                function.request.folder,
                level=self._level,
                cpu_threads=self.cpu_threads,
                on_progress=self.on_progress,
            )
            self._started = HostedEmulator(emulation, function)
        self._hosted, steps, self._steps = self._started, self._steps, []
        for step in steps:
            # The test has already seen what its launches print and raise.
            with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(*_ENDINGS):
                step()

    def call(self, call: HostCall) -> Returned:
        self.expect_calls(call.function)
        assert self._hosted
        return self._hosted.call(call, _arguments(call), _launch_seconds(call))

    def reset(self) -> None:
        self._machine, self._steps, self._input_bytes = Machine(self.target), [], 0
        hosted, self._hosted = self._hosted, None
        if hosted and not hosted.reset():
            self._started = None

    def close(self) -> None:
        if self._started:
            self._started.close()
        self._started = self._hosted = None
        self.reset()
        self._kernels.clear()


def _arguments(step: Dispatch | HostCall) -> bytes:
    starts = []
    for address in step.addresses:
        assert isinstance(address.memory, EmulatedMemory)
        starts.append(address.memory.real.address)
    return with_pointers(step, starts)


def _launch_seconds(step: Dispatch | HostCall) -> float:
    return step.timeout * (_COSTLY_SHARE if step.is_costly else 1)
