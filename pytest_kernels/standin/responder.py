"""Raises the findings in one process's kernels and host code, unless they are waived."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from pytest_kernels.device.launch import Dim3
from pytest_kernels.device.limits import violation
from pytest_kernels.emulator.machine.launches import require_few_blocks
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.messages import layout, rows_of
from pytest_kernels.emulator.machine.responder import Report, Responder
from pytest_kernels.findings import KernelFault, NotEmulated, SetupError, SourceLine
from pytest_kernels.standin import driver_calls, messages
from pytest_kernels.standin.client import Client


class ClientResponder(Responder):
    QUESTIONS: ClassVar[frozenset[str]] = Responder.QUESTIONS | {
        *"judge race bad_access undefined_result no_peer_access host_overrun".split(),
        *"endless_wait callback_waits launch_failed error_read unread_error".split(),
        *"not_emulated driver_called too_many_blocks unwatched".split(),
    }

    def __init__(self, client: Client, kernels: Mapping[int, LoadedKernel]) -> None:
        super().__init__(kernels, client.emulation.waivers, client.emulation.timeout)
        self.pid, self._client = client.pid, client
        # The failed launch whose error each thread has yet to ask for.
        self.failed_launches: dict[int, Report] = {}

    def host_lines(self, call_site: int) -> Sequence[SourceLine]:
        return self._client.lines(call_site)

    def launch_failed(self, thread: int, launch: Report) -> None:
        self.failed_launches[thread] = launch

    def error_read(self, thread: int) -> None:
        self.failed_launches.pop(thread, None)

    def unwatched(self, cause: str) -> None:
        self.notes.add(messages.UNWATCHED[cause])

    # The rest raise a finding, or return if it is waived.

    def judge(self, kernel: int, stops: Report) -> None:
        if error := self.verdict(self._kernels[kernel], stops):
            self._report(error)

    def race(self, first: Report, second: Report, buffer: Report, offset: int) -> None:
        sides = self._side(*first), self._side(*second)
        self._report(messages.race(*sides, self.buffer_record(buffer), offset))

    def bad_access(
        self, kind: str, side: Report, buffer: Report | None, offset: int, size: int
    ) -> None:
        record = self.buffer_record(buffer) if buffer else None
        self._report(messages.bad_access(kind, self._side(*side), record, offset, size))

    def undefined_result(
        self, finding: Report, buffer: Report, offset: int, call_site: int
    ) -> None:
        """The host receives a value that a kernel computed from memory that was never written."""
        message, lines = self.message(finding), self.host_lines(call_site)
        lines = () if lines and lines[0] in message.lines else lines
        rows = rows_of("copy", "to the host", lines) if lines else []
        self._report(message.error(self.buffer_record(buffer).at(offset), rows, lines))

    def no_peer_access(self, side: Report, buffer: Report, device: int, owner: int) -> None:
        record = self.buffer_record(buffer)
        self._report(messages.no_peer_access(self._side(*side), record, device, owner))

    def endless_wait(self, call_site: int) -> None:
        self._report(messages.endless_wait(self.host_lines(call_site)))

    def callback_waits(self, call_site: int) -> None:
        self._report(messages.callback_waits(self.host_lines(call_site)))

    def host_overrun(self, buffer: Report, offset: int, call_site: int) -> None:
        record = self.buffer_record(buffer)
        self._report(messages.host_overrun(record, offset, self.host_lines(call_site)))

    def unread_error(self, thread: int, replacing_call: int = 0) -> None:
        # A forked child may name a thread of its parent, which reports its own errors.
        if (launch := self.failed_launches.pop(thread, None)) is None:
            return
        number, (grid, block, shared, _), error, reason, call_site = launch
        if number is None:
            name, reason = "a function", reason or "it is not a kernel of this program"
        else:
            code = self._kernels[number].code
            name = f"`{code.name}`"
            reason = reason or violation(code.resources, grid, block, shared, self._client.target)
            reason = reason or f"the runtime returned error {error}"
        replaced = self.host_lines(replacing_call) if replacing_call else None
        self._report(messages.unread_error(name, reason, self.host_lines(call_site), replaced))

    def not_emulated(self, what: str, call_site: int) -> None:
        lines = self.host_lines(call_site)
        # A library's own frames are of no use once the user's line is known.
        lines = [at for at in lines if at.line] or lines
        rows = rows_of("call", "", lines) if lines else []
        raise NotEmulated(layout(f"not emulated: {what}", rows, ()))

    def driver_called(self, function: str, caller: str, call_site: int) -> None:
        # The loader gives the executable by the name with which it was started.
        file = Path(f"/proc/{self.pid}/cwd", caller)
        file = file if file.is_file() else self._client.executable
        if driver_calls.has_own_runtime(file):
            raise SetupError(driver_calls.static_runtime(file.name, self._client.target.arch))
        self.not_emulated(driver_calls.what_is_missing(function, file), call_site)

    def too_many_blocks(self, grid: Dim3) -> None:
        require_few_blocks(math.prod(grid))

    def _report(self, error: KernelFault | NotEmulated) -> None:
        if not (isinstance(error, KernelFault) and self.waives(error.kind, error.lines)):
            raise error

    def _side(
        self,
        role: str,
        what: str,
        call_site: int,
        launch: Report | None = None,
        site: int = 0,
        stream: tuple[str, int] | None = None,
        graph: int = 0,
    ) -> messages.Side:
        record = self.launch_record(launch) if launch else None
        lines = record.kernel.lines(site) if record else self.host_lines(call_site)
        name = self._stream(*stream) if stream else ""
        return messages.Side(role, what, lines, record, name, graph)

    def _stream(self, name: str, call_site: int) -> str:
        created = self.host_lines(call_site)
        return f"{name} from {created[0]}" if created else name
