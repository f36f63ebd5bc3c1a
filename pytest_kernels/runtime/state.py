"""What one test holds on a device: its buffers, its symbols' values and its waivers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pytest_kernels.backends import host_failures
from pytest_kernels.backends.protocol import (
    Address,
    Backend,
    Dispatch,
    HostAddress,
    HostCall,
    Layout,
)
from pytest_kernels.check.problem import Problem
from pytest_kernels.device import levels
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import CPointer, CScalar, CType, Instance, Request
from pytest_kernels.device.launch import Launch
from pytest_kernels.device.program import BuiltProgram, HostFunction
from pytest_kernels.findings import KernelFault, SetupError, SpecError, Waiver, covering_waivers
from pytest_kernels.runtime.arguments import Packer, pack
from pytest_kernels.runtime.buffer import Buffer, Storage
from pytest_kernels.runtime.event_backend import EventBackend
from pytest_kernels.runtime.events import Listener
from pytest_kernels.runtime.host_arguments import HostMemory, Pointer
from pytest_kernels.runtime.host_events import HostEvents
from pytest_kernels.runtime.host_launches import HostLaunches
from pytest_kernels.runtime.launch_checks import check_launch, dim3, integer
from pytest_kernels.runtime.measurements import MeasuredKernel, Measurements
from pytest_kernels.runtime.scalars import decode_number
from pytest_kernels.runtime.symbols import encode_symbol, read_symbols
from pytest_kernels.spec.error_origin import in_keyword

if TYPE_CHECKING:
    from pytest_kernels.build.builder import Builder


@dataclass(frozen=True)
class SharedDevice:
    """The back end and builder of one target's tests. `flags` go after each kernel's own flags."""

    backend: Backend
    builder: Builder
    flags: tuple[str, ...]
    timeout: float
    # The target that tests see, if flags make it differ from the back end's.
    target: Target | None = None
    level: str = levels.AUTO


class GpuState:
    def __init__(self, device: SharedDevice, listener: Listener | None = None) -> None:
        self.listener, self._is_observed = listener or Listener(), bool(listener)
        # What host code allocates stays allocated until the test ends.
        self.host_events = HostEvents(listener) if listener else None
        self._use(device)
        # The problem and its buffers are set only when the test is a case of a spec.
        self.problem: Problem | None = None
        self.tensors: Mapping[str, Buffer] = {}
        # --kernel-dump sets this to a list, which collects each buffer's name and initial values.
        self.inputs: list[tuple[str, NDArray[Any]]] | None = None
        # `allowed` maps the test's waivers to their reasons. `waived` holds those that were used.
        self.allowed: dict[Waiver, str] = {}
        self.waived: set[Waiver] = set()
        # Each float that was passed to a kernel, and the value that the kernel received.
        self.floats: list[tuple[float, float]] = []
        # Whether the test is a case that needs a costly feature.
        self.is_costly = False
        # Notes to print in the run's summary.
        self.notes: set[str] = set()
        # The reason for each budget that could not be checked, by the metric's name.
        self.unchecked: dict[str, str] = {}
        self._storages: list[Storage] = []
        # The host memory that calls have used, and its number.
        self._host_memory: dict[HostMemory, int] = {}
        # For each source: the symbols given so far, and the values not yet written to the device.
        self._named: dict[Request, set[str]] = {}
        self._pending: dict[Request, dict[str, bytes]] = {}

    def _use(self, device: SharedDevice) -> None:
        self.device = device
        self.target = device.target or device.backend.target
        self._backend: Backend = (
            EventBackend(device.backend, self.listener) if self._is_observed else device.backend
        )
        self.measurements = Measurements(self.target)

    def move_to(self, device: SharedDevice) -> None:
        """Changes the target before the first launch, while buffers are still on the host."""
        counts = self.measurements.counts
        self._use(device)
        self.measurements.counts = counts

    def buffer(self, layout: Layout, values: NDArray[Any] | None) -> Buffer:
        self._storages.append(Storage(layout, values))
        return Buffer(self._storages[-1])

    def waive(self, waivers: Sequence[Waiver], fault: KernelFault) -> bool:
        """Returns whether any of `waivers` covers the finding, and records those that do."""
        covering = covering_waivers(waivers, fault.kind, fault.lines)
        self.waived.update(covering)
        return bool(covering)

    def report(self, fault: KernelFault) -> None:
        """Raises a finding about the whole test, unless any of its waivers covers it."""
        if not self.waive(tuple(self.allowed), fault):
            raise fault

    def launch(
        self, request: Request, values: Sequence[object], launch: Launch, waivers: Sequence[Waiver]
    ) -> None:
        with in_keyword("launch"):
            grid, block = dim3(launch.grid, "grid"), dim3(launch.block, "block")
            shared = integer(launch.shared, "shared")
            given = read_symbols(launch.symbols)
        source_key = _source_key(request) if given or self._named else request
        # Later kernels must request these symbols too, or the compiler would fold the constants.
        if names := self._named.get(source_key, set()) | given.keys():
            request = dataclasses.replace(request, symbols=tuple(sorted(names)))
        with in_keyword("entry"):
            instance = self.device.builder.get(request)
        self.note_idle_defines(instance)
        if instance.wave_size != self.target.wave_size:
            self.notes.add(
                f"{request.source.name} is compiled for waves of {instance.wave_size}, and runs so,"
                f" but `target.wave_size` is {self.target.wave_size}; give the flag that sets the"
                " wave size in --kernel-flags"
            )
        with in_keyword("args"):
            packer = pack(instance, values, self.target)
        self.floats += packer.floats
        with in_keyword("launch"):
            symbols = self._encode(instance, given)
        if given:
            self._named[source_key] = names
            self._pending.setdefault(source_key, {}).update(symbols)
        for binding in packer.bindings if waivers else ():
            binding.storage.waiver_checks.append(functools.partial(self.waive, waivers))
        try:
            addresses = self._addresses(packer)
            if min(grid) == 0:
                return
            check_launch(instance, grid, block, shared, self.target)
            dispatch = Dispatch(
                instance=instance,
                grid=grid,
                block=block,
                arguments=bytes(packer.block),
                addresses=addresses,
                shared=shared,
                cooperative=bool(launch.cooperative),
                symbols=self._pending.pop(source_key, {}),
                waivers=tuple(waivers),
                timeout=self.device.timeout,
                wants_counts=self.measurements.counts,
                is_costly=self.is_costly,
            )
            self.waived |= self._dispatch(dispatch, source_key)
        except KernelFault as fault:
            # If a finding that ended the launch is waived, the test continues with partial results.
            if not self.waive(waivers, fault):
                raise
        finally:
            for storage in packer.inputs.values():
                storage.free()

    def call(self, request: Request, values: Sequence[object], waivers: Sequence[Waiver]) -> Any:
        """Calls a host function, waits for the device, and returns the function's result."""
        with in_keyword("host"):
            function = self.device.builder.function(request)
        self.note_idle_defines(function)
        with in_keyword("args"):
            packer = pack(function, values, self.target)
            if any(pointer.owner is not self for _, pointer in packer.pointers):
                raise SpecError("a pointer that a function returned belongs to another test")
        self.floats += packer.floats
        for binding in packer.bindings if waivers else ():
            binding.storage.waiver_checks.append(functools.partial(self.waive, waivers))
        # A function may keep a pointer to an array, so its copy lasts until the test ends.
        self._storages += packer.inputs.values()
        self._backend.expect_calls(function)
        for _, _, array in packer.host_arrays:
            array.before_call()
        before = [
            (name, each.memory, each.memory.image.copy()) for _, name, each in packer.host_arrays
        ]
        try:
            returned = self._backend.call(self._host_call(function, packer, tuple(waivers)))
        except KernelFault as fault:
            if not self.waive(waivers, fault):
                raise
            return None
        self.waived |= returned.waived
        self.notes |= returned.notes
        for _, _, array in packer.host_arrays:
            array.after_call()
        result: Any = None
        if function.result and returned.result is not None:
            result = self._decode(returned.result, function.result)
        faults = [
            memory.finding(image, memory.layout.name or name, request.entry)
            for name, memory, image in before
        ]
        if returned.error_name:
            faults.append(host_failures.returned_error(request.entry, returned.error_name, result))
        for found in filter(None, faults):
            if not self.waive(waivers, found):
                raise found
        return result

    def close(self) -> None:
        for storage in self._storages:
            storage.free()
        if self.host_events:
            self.host_events.close()
        self.device.backend.reset()

    def outputs(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Each writable buffer's contents, even if undefined. Those lost to a fault are skipped."""
        for storage in self._storages:
            if storage.memory is not None and not storage.layout.read_only:
                with contextlib.suppress(SetupError):
                    yield storage.layout.name, storage.memory.read().values

    def _dispatch(self, dispatch: Dispatch, source_key: Request) -> frozenset[Waiver]:
        instance = dispatch.instance
        kernel = MeasuredKernel(
            instance.request.entry, instance.resources, instance.wave_size, instance.toolchain
        )
        self.measurements.launching(kernel, math.prod(dispatch.block), dispatch.shared)
        try:
            outcome = self._backend.launch(dispatch)
        except KernelFault as fault:
            self.measurements.add(None, dispatch.instance.wave_size)
            if fault.kind == "bad-launch":
                self._pending[source_key] = dict(dispatch.symbols)
            raise
        self.measurements.add(outcome.counts, dispatch.instance.wave_size)
        self.notes |= outcome.notes
        return outcome.waived

    def note_idle_defines(self, built: Instance | HostFunction | BuiltProgram) -> None:
        for name, near in built.idle_defines:
            hint = f"; did you mean `{near}`?" if near else ""
            self.notes.add(f"nothing in {built.request.source.name} uses the define `{name}`{hint}")

    def _host_call(
        self, function: HostFunction, packer: Packer, waivers: tuple[Waiver, ...]
    ) -> HostCall:
        keys = self._host_memory
        return HostCall(
            function=function,
            arguments=bytes(packer.block),
            addresses=self._addresses(packer),
            host_addresses=tuple(
                HostAddress(at, keys.setdefault(a.memory, len(keys)), a.memory.image, a.offset)
                for at, _, a in packer.host_arrays
            ),
            streams=tuple(packer.streams),
            returned_pointers=tuple(at for at, _ in packer.pointers),
            observer=HostLaunches(
                self.measurements,
                self.listener,
                source=function.request.source,
                arch=function.request.arch,
                backend=self._backend.name,
                toolchain=function.library.toolchain,
            ),
            events=self.host_events,
            waivers=waivers,
            timeout=self.device.timeout,
            wants_counts=self.measurements.counts,
            is_costly=self.is_costly,
        )

    def _decode(self, data: bytes, ctype: CType) -> Any:
        """A function's result. A struct is a tuple, or bytes if its members are unknown."""
        data = data[: ctype.size]
        if isinstance(ctype, CScalar):
            return decode_number(data, ctype.dtype, self.target)
        if isinstance(ctype, CPointer):
            return Pointer(int.from_bytes(data, "little"), self) if any(data) else None
        if ctype.members is None:
            return data
        return tuple(self._decode(data[offset:], member) for offset, member in ctype.members)

    def _addresses(self, packer: Packer) -> tuple[Address, ...]:
        backend = self._backend
        if self.inputs is not None:
            for storage, name in {each.storage: each.name for each in packer.bindings}.items():
                if storage.unsent is not None:
                    self.inputs.append((storage.layout.name or name, storage.unsent.copy()))
        return tuple(
            Address(each.at, each.storage.on_device(backend, each.name), each.offset)
            for each in packer.bindings
        )

    def _encode(self, instance: Instance, values: Mapping[str, object]) -> dict[str, bytes]:
        return {
            name: encode_symbol(name, value, instance.symbols[name], self.target)
            for name, value in values.items()
        }


def _source_key(request: Request) -> Request:
    return dataclasses.replace(request, entry="", symbols=())
