"""Runs a whole program for a test: with the stand-in runtime, or with the real one on a GPU."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_kernels.backends.gpu.waiting import is_ready
from pytest_kernels.backends.protocol import Backend, LaunchObserver
from pytest_kernels.build.builder import Builder
from pytest_kernels.device import levels
from pytest_kernels.device.program import BuiltProgram, EventObserver
from pytest_kernels.findings import Waiver
from pytest_kernels.standin.output import Output
from pytest_kernels.standin.processes import Process, left_running


@dataclass
class ProgramJob:
    executable: Path
    arguments: list[str]
    folder: Path
    # None if something else built the executable.
    built: BuiltProgram | None
    # The environment variables that the program must not get.
    unset: Sequence[str]
    waivers: tuple[Waiver, ...]
    # The time limits of one launch, which only the emulator enforces, and of the whole program.
    launch_seconds: float
    seconds: float
    level: str = levels.AUTO
    # Only the emulator can see what a program does.
    wants_counts: bool = False
    observer: LaunchObserver | None = None
    events: EventObserver | None = None


@dataclass
class ProgramOutcome:
    # As in `subprocess`, or None if the program ran out of time.
    status: int | None = None
    stdout: str = ""
    stderr: str = ""
    # The findings that no waiver covered, and what could not be emulated.
    errors: Sequence[Exception] = ()
    waived: set[Waiver] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)


def run_program(backend: Backend, builder: Builder, job: ProgramJob) -> ProgramOutcome:
    # The imports are here because a machine with a GPU may lack the emulator's core.
    if backend.name == "emulator":
        return _emulate(job, backend, builder)
    from pytest_kernels.backends.gpu.backend import GpuBackend

    assert isinstance(backend, GpuBackend)
    with backend.lend_card() as variables:
        return _run(job, {**os.environ, **variables}, _is_readable)


def _emulate(job: ProgramJob, backend: Backend, builder: Builder) -> ProgramOutcome:
    from pytest_kernels.backends.emulator import EmulatorBackend
    from pytest_kernels.backends.launch_relay import LaunchRelay
    from pytest_kernels.standin.emulation import Emulation
    from pytest_kernels.standin.executables import explain_silence
    from pytest_kernels.standin.supervisor import Supervisor

    assert isinstance(backend, EmulatorBackend)
    emulation = Emulation(
        target=backend.target,
        builder=builder,
        folder=job.folder,
        waivers=job.waivers,
        timeout=job.launch_seconds,
        level=job.level,
        cpu_threads=backend.cpu_threads,
        on_progress=backend.on_progress,
        checked_irs=job.built.checked_irs if job.built else (),
        checks_problem=job.built.checks_problem if job.built else "",
        built=job.built,
        wants_counts=job.wants_counts,
        events=job.events,
    )
    with contextlib.ExitStack() as held:
        if job.observer:
            relay = held.enter_context(contextlib.closing(LaunchRelay(job.observer)))
            start = relay.start if job.observer.is_timed else None
            emulation = replace(emulation, on_launch_start=start, on_launch=relay.end)
        supervisor = held.enter_context(Supervisor(emulation, is_quiet=True))
        outcome = _run(job, supervisor.environment(), supervisor.serve)
    outcome.errors, outcome.waived = supervisor.errors, supervisor.waived
    outcome.notes |= supervisor.notes
    if outcome.status == 0 and not supervisor.processes:
        outcome.notes.add(explain_silence([str(job.executable), *job.arguments], job.folder))
    return outcome


def _run(
    job: ProgramJob, environment: Mapping[str, str], wait: Callable[[int, float], bool]
) -> ProgramOutcome:
    environment = {name: value for name, value in environment.items() if name not in job.unset}
    environment = job.built.environment(environment) if job.built else environment
    outcome, stdout, stderr = ProgramOutcome(), Output(), Output()
    try:
        with Process(
            [str(job.executable), *job.arguments],
            environment,
            folder=job.folder,
            stdin=subprocess.DEVNULL,
            stdout=stdout.descriptor,
            stderr=stderr.descriptor,
        ) as process:
            if wait(process.fileno(), job.seconds):
                outcome.status, killed = process.end()
                if killed:
                    outcome.notes.add(left_running(killed))
    finally:
        outcome.stdout, outcome.stderr = stdout.take(), stderr.take()
    return outcome


def _is_readable(descriptor: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return is_ready(poller, seconds)
