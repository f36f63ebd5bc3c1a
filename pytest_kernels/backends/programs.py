"""Runs a whole program for a test: with the stand-in runtime, or with the real one on a GPU."""

from __future__ import annotations

import os
import select
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_kernels.backends.gpu.backend import GpuBackend
from pytest_kernels.backends.gpu.waiting import is_ready
from pytest_kernels.backends.protocol import Backend
from pytest_kernels.build.builder import Builder
from pytest_kernels.device.program import BuiltProgram
from pytest_kernels.findings import Waiver
from pytest_kernels.standin.emulation import Emulation, EventObserver
from pytest_kernels.standin.processes import Capture, Process, left_running
from pytest_kernels.standin.supervisor import Supervisor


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
    if isinstance(backend, GpuBackend):
        with backend.lend_card() as variables:
            return _run(job, {**os.environ, **variables}, _is_readable)
    emulation = Emulation(
        target=backend.target,
        builder=builder,
        folder=job.folder,
        waivers=job.waivers,
        timeout=job.launch_seconds,
        checked_irs=job.built.checked_irs if job.built else (),
        checks_problem=job.built.checks_problem if job.built else "",
        events=job.events,
    )
    with Supervisor(emulation, is_quiet=True) as supervisor:
        outcome = _run(job, supervisor.environment(), supervisor.serve)
    outcome.errors, outcome.waived = supervisor.errors, supervisor.waived
    outcome.notes |= supervisor.notes
    return outcome


def _run(
    job: ProgramJob, environment: Mapping[str, str], wait: Callable[[int, float], bool]
) -> ProgramOutcome:
    environment = {name: value for name, value in environment.items() if name not in job.unset}
    environment = job.built.environment(environment) if job.built else environment
    outcome, stdout, stderr = ProgramOutcome(), Capture(), Capture()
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
        outcome.stdout, outcome.stderr = stdout.finish(), stderr.finish()
    return outcome


def _is_readable(descriptor: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return is_ready(poller, seconds)
