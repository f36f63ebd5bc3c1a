"""What one test holds on a device: its buffers, its symbols' values and its waivers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Address, Backend, Dispatch, Layout
from pytest_kernels.build.instance import Instance, Request
from pytest_kernels.findings import KernelFault, Waiver
from pytest_kernels.runtime.arguments import Packer, pack
from pytest_kernels.runtime.buffer import Buffer, Storage
from pytest_kernels.runtime.limits import check_launch, dim3, integer
from pytest_kernels.runtime.symbols import encode_symbol, read_symbols
from pytest_kernels.spec.blame import blame
from pytest_kernels.spec.launch import Launch

if TYPE_CHECKING:
    from pytest_kernels.build.builder import Builder


@dataclass(frozen=True)
class Device:
    """What the tests of one target share. `flags` follow each kernel's own."""

    backend: Backend
    builder: Builder
    flags: tuple[str, ...]
    timeout: float


class Bench:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.target = device.backend.target
        # The waivers in force with their reasons, and those that a finding needed.
        self.allowed: dict[Waiver, str] = {}
        self.waived: set[Waiver] = set()
        # Each float that was passed to a kernel, and the value that the kernel received.
        self.floats: list[tuple[float, float]] = []
        # For the summary.
        self.notes: set[str] = set()
        self._storages: list[Storage] = []
        # For each source, the symbols named so far, and the values that no launch has yet set.
        self._named: dict[Request, set[str]] = {}
        self._pending: dict[Request, dict[str, bytes]] = {}

    def buffer(self, layout: Layout, values: NDArray[Any] | None) -> Buffer:
        self._storages.append(Storage(layout, values))
        return Buffer(self._storages[-1])

    def excuse(self, waivers: Sequence[Waiver], fault: KernelFault) -> bool:
        """Whether one of `waivers` covers the finding."""
        covering = [waiver for waiver in waivers if waiver.covers(fault.kind, fault.lines)]
        self.waived.update(covering)
        return bool(covering)

    def launch(
        self, request: Request, values: Sequence[object], launch: Launch, waivers: Sequence[Waiver]
    ) -> None:
        with blame("launch"):
            grid, block = dim3(launch.grid, "grid"), dim3(launch.block, "block")
            shared = integer(launch.shared, "shared")
            given = read_symbols(launch.symbols)
        unit = _unit(request) if given or self._named else request
        # Later kernels name them too: the compiler folds a constant that no one names.
        if names := self._named.get(unit, set()) | given.keys():
            request = dataclasses.replace(request, symbols=tuple(sorted(names)))
        with blame("entry"):
            instance = self.device.builder.get(request)
        for name, near in instance.idle_defines:
            hint = f"; did you mean `{near}`?" if near else ""
            self.notes.add(f"nothing in {request.source.name} uses the define `{name}`{hint}")
        with blame("args"):
            packer = pack(instance, values, self.target)
        self.floats += packer.floats
        with blame("launch"):
            symbols = self._encode(instance, given)
        if given:
            self._named[unit] = names
            self._pending.setdefault(unit, {}).update(symbols)
        for binding in packer.bindings if waivers else ():
            binding.storage.excuses.append(functools.partial(self.excuse, waivers))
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
                symbols=self._pending.pop(unit, {}),
                waivers=tuple(waivers),
                timeout=self.device.timeout,
            )
            self.waived |= self._dispatch(dispatch, unit)
        except KernelFault as fault:
            # A finding that ends the launch, such as a trap, leaves the buffers as they are.
            if not self.excuse(waivers, fault):
                raise
        finally:
            for storage in packer.inputs.values():
                storage.free()

    def close(self) -> None:
        for storage in self._storages:
            storage.free()
        self.device.backend.reset()

    def _dispatch(self, dispatch: Dispatch, unit: Request) -> frozenset[Waiver]:
        try:
            return self.device.backend.launch(dispatch).waived
        except KernelFault as fault:
            if fault.kind == "bad-launch":
                self._pending[unit] = dict(dispatch.symbols)
            raise

    def _addresses(self, packer: Packer) -> tuple[Address, ...]:
        backend = self.device.backend
        return tuple(
            Address(each.at, each.storage.on_device(backend, each.name), each.offset)
            for each in packer.bindings
        )

    def _encode(self, instance: Instance, values: Mapping[str, object]) -> dict[str, bytes]:
        return {
            name: encode_symbol(name, value, instance.symbols[name], self.target)
            for name, value in values.items()
        }


def _unit(request: Request) -> Request:
    return dataclasses.replace(request, entry="", symbols=())
