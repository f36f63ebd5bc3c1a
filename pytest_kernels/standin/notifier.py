"""Tells an emulation's listeners of one process's launches, allocations, copies and waits."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import ClassVar

from pytest_kernels.emulator.machine.launches import counts_by_line
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.responder import Report, Responder
from pytest_kernels.standin.client import Client
from pytest_kernels.standin.emulation import LaunchReport


class Notifier:
    QUESTIONS: ClassVar[frozenset[str]] = frozenset(
        "launching launched allocated freed copied waited".split()
    )

    def __init__(
        self, client: Client, kernels: Mapping[int, LoadedKernel], responder: Responder
    ) -> None:
        self._client, self._kernels, self._responder = client, kernels, responder

    def launching(self, number: int, shape: Report) -> None:
        grid, block, shared, _ = shape
        assert self._client.emulation.on_launch_start
        report = LaunchReport(self._kernels[number].code, tuple(grid), tuple(block), shared, None)
        self._client.emulation.on_launch_start(report)

    def launched(self, number: int, shape: Report, sites: Report) -> None:
        emulation, kernel = self._client.emulation, self._kernels[number]
        grid, block, shared, _ = shape
        counts = list(counts_by_line(kernel, sites)) if emulation.wants_counts else None
        assert emulation.on_launch
        emulation.on_launch(LaunchReport(kernel.code, tuple(grid), tuple(block), shared, counts))

    def allocated(self, allocation: Report) -> None:
        if events := self._client.emulation.events:
            events.allocated(*self._allocation(*allocation))

    def freed(self, address: int) -> None:
        if events := self._client.emulation.events:
            events.freed((self._client.pid, address))

    def copied(self, allocation: Report, nbytes: int, to_device: bool) -> None:
        if events := self._client.emulation.events:
            events.copied(*self._allocation(*allocation), nbytes, to_device)

    def waited(self, call: str) -> None:
        if events := self._client.emulation.events:
            events.waited(call)

    def _allocation(self, address: int, size: int, buffer: Report) -> tuple[Hashable, str, int]:
        title = self._responder.buffer_record(buffer).title()
        return (self._client.pid, address), title.removeprefix("the ").strip("`"), size
