"""Answers the core's questions during a launch, and gives the verdict on what it found."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device import levels
from pytest_kernels.device.launch import LaunchProgress, ProgressListener
from pytest_kernels.emulator.machine import checks, meter, native, progress
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.messages import FindingMessage
from pytest_kernels.emulator.machine.printf import format_message
from pytest_kernels.emulator.machine.printf_buffer import buffered_messages
from pytest_kernels.emulator.machine.reports import BufferRecord, Event, Finding, LaunchRecord, Spot
from pytest_kernels.emulator.program import pack, unpack
from pytest_kernels.findings import (
    KernelFault,
    NotEmulated,
    SourceLine,
    TooCostly,
    Waiver,
    covering_waivers,
)

# A list from the core.
Report = Sequence[Any]

# How many lines of the call stack name an allocation.
_ALLOCATION_LINES = 3


def _headline(message: str) -> str:
    return message.partition("\n")[0].partition(", in block")[0].removeprefix("not emulated: ")


def _only_ir(name: str, problem: str) -> str:
    return f"the machine code of `{name}` was not checked: {_headline(problem)}"


def _only_machine_code(name: str, problem: str) -> str:
    why = f"its IR is not emulated: {_headline(problem)}"
    return f"`{name}` ran as machine code, which has fewer checks, because {why}"


class Responder:
    """`kernels` holds, by its id, every kernel that the core may name."""

    QUESTIONS: ClassVar[frozenset[str]] = frozenset(
        "checked_program is_waived format_printf format_printf_buffer unknown_hostcall"
        " read_meter add_to_meter second_level gives_no_verdict"
        " wants_probes probed_program add_probes launch_advanced launch_ended".split()
    )

    def __init__(
        self, kernels: Mapping[int, LoadedKernel], waivers: Sequence[Waiver], timeout: float
    ) -> None:
        self._kernels = kernels
        # The process that makes the launches.
        self.pid = os.getpid()
        self.notes: set[str] = set()
        # What the IR of the latest launch with two levels could not do, by the launch's number.
        self._ir_problem: dict[int, str] = {}
        self.start_over(waivers, timeout)

    def start_over(
        self,
        waivers: Sequence[Waiver],
        timeout: float,
        predicts_timeout: bool = False,
        on_progress: ProgressListener | None = None,
    ) -> None:
        """If `predicts_timeout`, a launch that looks too slow raises `TooCostly`."""
        self._waivers, self._timeout, self._predicts_timeout = waivers, timeout, predicts_timeout
        self._on_progress = on_progress
        self.waived: set[Waiver] = set()

    def answer(self, question: bytes) -> bytes:
        name, *arguments = unpack(question)
        assert name in self.QUESTIONS, name
        return pack(getattr(self, name)(*arguments))

    def checked_program(self, kernel: int) -> bytes:
        return self._kernels[kernel].form(native.CHECKED).lowered

    def second_level(self, number: int) -> bytes | None:
        kernel = self._kernels[number]
        if not isinstance(kernel.second_level, Exception):
            return kernel.second_level.lowered
        if kernel.program.has_own_waits:
            self.notes.add(_only_ir(kernel.code.name, str(kernel.second_level)))
        return None

    def gives_no_verdict(self, number: int, finding: Report) -> bool:
        """Whether one level of a launch met something that the other level may model."""
        kernel, message = self._kernels[number], self.message(finding)
        if not message.is_unmodelled:
            return False
        text = str(message.error())
        if message.launch.kernel is not kernel:
            self.notes.add(_only_ir(kernel.code.name, text))
            return True
        self._ir_problem = {message.launch.number: text}
        if not isinstance(kernel.second_level, Exception):
            self.notes.add(_only_machine_code(kernel.code.name, text))
        return True

    def notes_about(self, kernel: LoadedKernel) -> list[str]:
        problem = kernel.ir_problem
        return [_only_machine_code(kernel.code.name, problem)] if problem else []

    def wants_probes(self, kernel: int) -> bool:
        return self._kernels[kernel].wants_probes()

    def probed_program(self, kernel: int) -> bytes:
        return self._kernels[kernel].form(native.PROBED).lowered

    def add_probes(self, kernel: int, reached: bytes, finding: Report | None) -> None:
        """`finding` is given if it ended the trial, though the real kernel ran to its end."""
        probed = self._kernels[kernel].code.probed
        assert probed
        probed.probes.add(itertools.compress(itertools.count(), reached))
        if finding:
            self._kernels[kernel].note_missed_probes(self.message(finding).error(""))

    def is_waived(self, finding: Report, trial: int) -> bool:
        message = self.message(finding)
        is_left = not message.is_from_check and message.kind in checks.LEFT_TO_REAL_KERNEL
        if trial == native.CHECKED and (is_left or message.is_uncounted_wait):
            return True
        return bool(self._waivers) and self.waives(message.kind, message.lines)

    def format_printf(self, message: bytes) -> str:
        return format_message(message)

    def format_printf_buffer(self, kernel: int, data: bytes) -> str:
        formats = self._kernels[kernel].program.printf_formats
        return "".join(buffered_messages(data, dict(formats or ())))

    def unknown_hostcall(self, service: int) -> None:
        raise NotEmulated(
            f"not emulated: hostcall service {service}; only `printf`, `assert` and "
            "`malloc` are supported"
        )

    def read_meter(self) -> dict[str, int | str]:
        return meter.current().settings()

    def add_to_meter(self, kernel: int, ticks: int, probes: Sequence[bytes]) -> None:
        meter.current().add(self._kernels[kernel].code, ticks, probes)

    def launch_advanced(
        self, kernel: int, form: int, replay: int, finished: int, blocks: int, ms: int
    ) -> None:
        assert self._on_progress
        name, stage = self._kernels[kernel].code.name, progress.stage(form, replay)
        self._on_progress(self.pid, LaunchProgress(name, stage, finished, blocks, ms / 1000))

    def launch_ended(self) -> None:
        assert self._on_progress
        self._on_progress(self.pid, None)

    def waives(self, kind: str, lines: Sequence[SourceLine]) -> bool:
        covering = covering_waivers(self._waivers, kind, lines)
        self.waived |= covering
        return bool(covering)

    def verdict(self, kernel: LoadedKernel, stops: Report) -> KernelFault | NotEmulated | None:
        """`stops` has, for each trial, None or the finding that ended it and what was printed."""
        real, screened, checked = read = [stop and self._stop(*stop) for stop in stops[:3]]
        if self._predicts_timeout and any(stop and stop.message.is_timeout for stop in read):
            raise TooCostly(
                f"emulating its launch would take more than {self._timeout:g} s;"
                " run it on a GPU, or raise --kernel-timeout"
            )
        if checked and checked.message.launch.number in self._ir_problem:
            # The checked kernel is IR too, so it may have stopped at the same instruction.
            checked = None if checked.message.is_unmodelled else checked
        error = checks.choose(kernel.code, screened, checked, real)
        if not (isinstance(error, NotEmulated) and real):
            return error
        launch = real.message.launch
        if not (in_ir := self._ir_problem.get(launch.number, kernel.ir_problem)):
            return error
        second = error if launch.kernel.program.sets_exec else kernel.second_level
        return NotEmulated(levels.both_failed(in_ir, str(second)))

    def _stop(self, finding: Report, printed: str) -> checks.Stop:
        return checks.Stop(self.message(finding), printed)

    def message(self, finding: Report) -> FindingMessage:
        kind, cause, events, spot, buffer, amount = finding
        read = [Event(role, self.launch_record(launch), *rest) for role, launch, *rest in events]
        record = buffer and self.buffer_record(buffer)
        return FindingMessage(Finding(kind, cause, read, spot and Spot(*spot), record, amount))

    def launch_record(self, launch: Report) -> LaunchRecord:
        kernel, trial, number, grid, block, resident, call_site = launch
        program = self._kernels[kernel].form(trial)
        return LaunchRecord(
            program,
            number,
            grid,
            block,
            resident,
            self._timeout,
            lambda: self.host_lines(call_site),
        )

    def buffer_record(self, buffer: Report) -> BufferRecord:
        name, is_variable, size, row_bytes, pitch, call_site, freed_at, allocated_by = buffer

        def title() -> str:
            if is_variable or not (call_site or allocated_by):
                return f"`{variable_name(name) if is_variable else name}`"
            if allocated_by:
                launch, site = allocated_by
                lines: Sequence[SourceLine] = self.launch_record(launch).kernel.lines(site)
            else:
                lines = self.host_lines(call_site)
            # One line of a helper often allocates every buffer, so its callers tell them apart.
            chain = " via ".join(map(str, lines[:_ALLOCATION_LINES]))
            return f"the {name} from {chain}" if lines else f"some {name}"

        return BufferRecord(title, size, row_bytes, pitch, lambda: self.host_lines(freed_at))

    def host_lines(self, call_site: int) -> Sequence[SourceLine]:
        """The host code that made a call of the stand-in runtime. A test's own calls have none."""
        return ()
