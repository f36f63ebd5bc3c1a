"""Serves the command of `run` until it ends, and passes signals on to it."""

from __future__ import annotations

import contextlib
import os
import select
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_kernels.cli.run.verdict import LABEL, Verdict, say
from pytest_kernels.device.launch import LaunchProgress
from pytest_kernels.device.program import BuiltProgram
from pytest_kernels.process_tree import how_it_ended
from pytest_kernels.report import can_redraw
from pytest_kernels.report.progress import Progress
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.processes import Process, left_running
from pytest_kernels.standin.supervisor import Supervisor, file_identity

_SHELL_SIGNAL_BASE = 128
_POLL_SECONDS = 0.1
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYS, signal.SIGTERM, signal.SIGHUP)


def exiting_on_signals() -> contextlib.AbstractContextManager[None]:
    return _handling(_PASSED_ON, _exit_by_signal)


def supervise(
    command: Sequence[str], built: BuiltProgram | None, emulation: Emulation, verdict: Verdict
) -> None:
    received: list[int] = []
    progress = Progress(2, can_redraw(2) and _is_in_foreground(), LABEL)

    def show(pid: int, launch: LaunchProgress | None) -> None:
        # Other processes would print over a line that is drawn in place.
        progress.redraws &= supervisor.processes == 1
        progress.update_launch(pid, launch)

    supervisor = Supervisor(replace(emulation, on_progress=show))
    with contextlib.closing(progress), supervisor:
        environment = supervisor.environment()
        environment = built.environment(environment) if built else environment
        with Process(command, environment, pass_fds=None) as process:

            def pass_on(number: int, _: object) -> None:
                received.append(number)
                # The terminal sends its signals to the program too.
                process.interrupt(0 if number in _FROM_KEYS and _is_in_foreground() else number)
                signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS)

            with _handling(_PASSED_ON, pass_on):
                with _until_readable(process.fileno()):
                    supervisor.serve(process.fileno())
                ending = process.end()
    verdict.status = _SHELL_SIGNAL_BASE - ending.status if ending.status < 0 else ending.status
    verdict.processes = supervisor.processes
    verdict.waived = sorted(map(str, supervisor.waived))
    for stop in supervisor.stops:
        verdict.errors.append((stop.error, stop.program))
        # A parent such as ctest hides the process's own stderr.
        if stop.stderr != file_identity(os.getpid(), 2):
            say(f"in {stop.program}:\n{stop.message.removeprefix('pytest-kernels: ').rstrip()}")
    for note in sorted(supervisor.notes):
        verdict.note(note)
    if received:
        verdict.status = _SHELL_SIGNAL_BASE + received[0]
    elif ending.status < 0 and ending.status != -signal.SIGPIPE:
        verdict.note(f"{Path(command[0]).name} {how_it_ended(ending.status)}")
    if ending.killed and not received:
        verdict.note(left_running(ending.killed))


class _ProgramEnded(BaseException):
    pass


@contextlib.contextmanager
def _until_readable(descriptor: int) -> Iterator[None]:
    """Once a timer runs, abandons a long answer, such as lowering, that no process waits for."""

    def check(*_: object) -> None:
        if select.select([descriptor], [], [], 0)[0]:
            raise _ProgramEnded
        signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS)

    signal.signal(signal.SIGALRM, check)
    with contextlib.suppress(_ProgramEnded):
        try:
            yield
        finally:
            # A later signal may start the timer again.
            signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextlib.contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    wanted = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _exit_by_signal(number: int, _: object) -> None:
    """Unwinds the stack, which ends a compiler and removes its files."""
    raise SystemExit(_SHELL_SIGNAL_BASE + number)
