"""Answers the questions of one process's stand-in runtime."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pytest_kernels.build.embedded import hip_release
from pytest_kernels.device.archs import Target, launch_limits
from pytest_kernels.device.launch import Dim3
from pytest_kernels.device.limits import violation
from pytest_kernels.emulator.machine.launches import (
    counts_by_line,
    hardware_of,
    require_few_blocks,
)
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.messages import layout, rows_of
from pytest_kernels.emulator.machine.responder import Report, Responder
from pytest_kernels.findings import KernelFault, NotEmulated, SetupError, SourceLine
from pytest_kernels.standin import driver_calls, messages, properties
from pytest_kernels.standin.emulation import Emulation, LaunchReport
from pytest_kernels.standin.host_lines import host_lines, is_atomic
from pytest_kernels.standin.modules import Module, Modules

DEVICES = 2
MEMORY_BYTES = 16 << 30


def _executable_of(pid: int) -> Path:
    link = Path(f"/proc/{pid}/exe")
    try:
        return link.readlink()
    except OSError:  # The process has ended.
        return link


class Session(Responder):
    """`sessions` holds the supervisor's sessions by their numbers, and this one adds itself."""

    QUESTIONS: ClassVar[frozenset[str]] = Responder.QUESTIONS | {
        *"hello add_call_site load_module load_kernel load_variable judge".split(),
        *"load_managed_variables compile_source".split(),
        *"race bad_access undefined_result no_peer_access unread_error".split(),
        *"resident_blocks resources launch_failed error_read endless_wait".split(),
        *"callback_waits host_overrun".split(),
        *"allocated freed copied waited is_before_hip_5_3".split(),
        *"not_emulated driver_called too_many_blocks launching launched".split(),
        *"decode keeps_arguments is_atomic unwatched share_of_threads".split(),
    }

    def __init__(
        self, pid: int, emulation: Emulation, modules: Modules, sessions: list[Session]
    ) -> None:
        super().__init__(modules.kernels, emulation.waivers, emulation.timeout)
        self.pid, self._modules = pid, modules
        self.configure(emulation)
        self._sessions, self._number = sessions, len(sessions)
        sessions.append(self)
        self.is_connected = True
        self.executable = Path()
        self.target: Target = emulation.target
        self._stacks: dict[int, Sequence[tuple[str, int]]] = {}
        self._lines: dict[int, Sequence[SourceLine]] = {}
        # The failed launch whose error each thread has yet to ask for.
        self.failed_launches: dict[int, Report] = {}

    def configure(self, emulation: Emulation) -> None:
        self._emulation = emulation
        self.start_over(
            emulation.waivers, emulation.timeout, emulation.predicts_timeout, emulation.on_progress
        )

    def add_kernel(self, kernel: LoadedKernel) -> None:
        self._modules.kernels[kernel.id] = kernel

    def hello(self, parent: int | None) -> dict[str, Any]:
        """Gives the `Settings` of library/supervisor.h. `parent` is set in a forked process."""
        emulation = self._emulation
        self.executable = _executable_of(self.pid)
        if parent is not None:
            self._stacks |= self._sessions[parent]._stacks
        if emulation.target_of:
            self.target = emulation.target_of(self.pid)
        limits = launch_limits(self.target.arch)
        return {
            "session": self._number,
            "hardware": hardware_of(self.target),
            "devices": DEVICES,
            "properties": properties.device_properties(self.target),
            "wave_size": self.target.wave_size,
            "memory_bytes": MEMORY_BYTES,
            "largest_grid": limits.grid,
            "largest_block": limits.block,
            "most_threads": limits.threads or 2**64 - 1,
            **emulation.launch_settings(),
        }

    def share_of_threads(self) -> int:
        processes = sum(session.is_connected for session in self._sessions)
        return max(1, self._emulation.cpu_threads // processes)

    def is_before_hip_5_3(self) -> bool:
        return (0,) < hip_release(self._emulation.builder) < (5, 3)

    def add_call_site(self, number: int, frames: Sequence[tuple[str, int]]) -> None:
        folder = Path(f"/proc/{self.pid}/cwd")
        self._stacks[number] = [
            (
                file
                if file[:1] == "/"
                else str((folder / file).resolve() if file else self.executable),
                at,
            )
            for file, at in frames
        ]

    def host_lines(self, call_site: int) -> Sequence[SourceLine]:
        if call_site not in self._lines:
            frames = self._stacks.get(call_site, ())
            self._lines[call_site] = host_lines(frames, self._emulation.folder)
        return self._lines[call_site]

    def load_module(self, image: bytes, origin: str) -> int:
        number = self._modules.load(image, origin, self.target)
        self.notes |= self._modules[number].notes
        return number

    def load_kernel(self, module: int, linkage_name: str) -> dict[str, Any] | None:
        if (kernel := self._modules[module].kernel(linkage_name)) is None:
            return None
        self.add_kernel(kernel)
        self.notes.update(self.notes_about(kernel))
        return kernel.description()

    def load_variable(self, module: int, linkage_name: str) -> bytes | None:
        return self._modules[module].variable(linkage_name)

    def load_managed_variables(self, module: int) -> list[bytes]:
        return self._modules[module].managed_variables()

    def compile_source(
        self,
        name: bytes,
        text: bytes,
        folder: bytes,
        headers: Sequence[tuple[bytes, bytes]],
        options: Sequence[bytes],
        expressions: Sequence[bytes],
    ) -> tuple[bytes, bytes, Sequence[str]]:
        """Compiles a program of hiprtc. Gives the log, the code object and the lowered names."""
        from pytest_kernels.build.runtime_compilation import RuntimeSource, compile_at_run_time

        source = RuntimeSource(
            os.fsdecode(name),
            text,
            Path(os.fsdecode(folder)),
            {os.fsdecode(header): content for header, content in headers},
            tuple(map(os.fsdecode, options)),
            tuple(map(os.fsdecode, expressions)),
        )
        result = compile_at_run_time(source, self.target.arch, self._emulation.builder)
        return os.fsencode(result.log), result.code, result.names

    def launching(self, number: int, shape: Report) -> None:
        grid, block, shared, _ = shape
        assert self._emulation.on_launch_start
        report = LaunchReport(self._kernels[number].code, tuple(grid), tuple(block), shared, None)
        self._emulation.on_launch_start(report)

    def launched(self, number: int, shape: Report, sites: Report) -> None:
        emulation, kernel = self._emulation, self._kernels[number]
        grid, block, shared, _ = shape
        counts = list(counts_by_line(kernel, sites)) if emulation.wants_counts else None
        assert emulation.on_launch
        emulation.on_launch(LaunchReport(kernel.code, tuple(grid), tuple(block), shared, counts))

    def resources(self, number: int) -> tuple[int, int, int]:
        code = self._kernels[number].code
        ptx_arch = code.module.ptx_arch if isinstance(code.module, Module) else 0
        return code.resources.vgprs, code.resources.private_bytes, ptx_arch

    def resident_blocks(self, number: int, threads: int, lds_bytes: int) -> int:
        kernel = self._kernels[number].code
        return properties.resident_blocks(self.target, kernel, threads, lds_bytes)

    def launch_failed(self, thread: int, launch: Report) -> None:
        self.failed_launches[thread] = launch

    def error_read(self, thread: int) -> None:
        self.failed_launches.pop(thread, None)

    def allocated(self, allocation: Report) -> None:
        if events := self._emulation.events:
            events.allocated(*self._allocation(*allocation))

    def freed(self, address: int) -> None:
        if events := self._emulation.events:
            events.freed((self.pid, address))

    def copied(self, allocation: Report, nbytes: int, to_device: bool) -> None:
        if events := self._emulation.events:
            events.copied(*self._allocation(*allocation), nbytes, to_device)

    def waited(self, call: str) -> None:
        if events := self._emulation.events:
            events.waited(call)

    def _allocation(self, address: int, size: int, buffer: Report) -> tuple[Hashable, str, int]:
        title = self.buffer_record(buffer).title()
        return (self.pid, address), title.removeprefix("the ").strip("`"), size

    def decode(self, code: bytes, address: int) -> dict[str, Any]:
        from pytest_kernels.standin.instructions import decode

        return decode(code, address)

    def keeps_arguments(self, code: bytes) -> bool:
        from pytest_kernels.standin.instructions import keeps_arguments

        return keeps_arguments(code)

    def is_atomic(self, call_site: int) -> bool:
        return is_atomic(self._stacks[call_site], self._emulation.folder)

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
            reason = reason or violation(code.resources, grid, block, shared, self.target)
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
        file = file if file.is_file() else self.executable
        if driver_calls.has_own_runtime(file):
            raise SetupError(driver_calls.static_runtime(file.name, self.target.arch))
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
