"""Builds a `Program`, lists its GoogleTest cases, runs it, and gives the verdict."""

from __future__ import annotations

import contextlib
import os
import sys

from pytest_kernels.backends.programs import ProgramJob, ProgramOutcome, run_program
from pytest_kernels.build.embedded import store_code
from pytest_kernels.device.instance import Request
from pytest_kernels.device.program import BuiltProgram
from pytest_kernels.findings import ProgramFailed, SetupError, SpecError
from pytest_kernels.process_tree import how_it_ended
from pytest_kernels.runtime.cases import budget, googletest
from pytest_kernels.runtime.host_launches import HostLaunches
from pytest_kernels.runtime.state import GpuState, SharedDevice
from pytest_kernels.spec.error_origin import in_keyword
from pytest_kernels.spec.metrics import METRICS
from pytest_kernels.spec.program_definition import ProgramDefinition
from pytest_kernels.spec.space import Case

# Unless its spec says otherwise, a program may take this many times as long as one launch.
_LAUNCH_TIMEOUTS = 5
_LEAST_LISTING_SECONDS = 30
_LAST_LINES = 10


class ProgramRunner:
    """Runs the cases of one `Program`. `flags` are the compiler flags of the whole run."""

    def __init__(self, spec: ProgramDefinition, flags: tuple[str, ...]) -> None:
        self.spec = spec
        self._flags = flags

    def plan(self, case: Case) -> list[Request]:
        """What the case needs to have built. Errors are reported when it runs."""
        try:
            request = self.spec.request(case, self._flags)
        except SpecError:
            return []
        return [request.as_request()] if request else []

    def build(self, case: Case, device: SharedDevice) -> None:
        """Builds all that a later run without a compiler needs."""
        if built := self._built(case, device):
            store_code(built.path, case.target.arch, device.builder, device.level)

    def _built(self, case: Case, device: SharedDevice) -> BuiltProgram | None:
        request = self.spec.request(case, self._flags)
        with in_keyword("source"):
            return device.builder.program(request) if request else None

    def list_cases(self, case: Case, device: SharedDevice) -> list[str] | None:
        """The program's GoogleTest cases, or None if it is another kind of program."""
        job = self._job(case, device)
        if not googletest.is_googletest(job.executable):
            return None
        job.seconds = max(job.seconds, _LEAST_LISTING_SECONDS)
        with contextlib.closing(googletest.Report()) as report:
            job.arguments += [googletest.LIST_CASES, report.option]
            outcome = run_program(device.backend, device.builder, job)
            names = report.cases()
        for error in outcome.errors:
            raise error
        if outcome.status != 0 or names is None:
            how = self._ending(job, outcome, "without listing its GoogleTest cases")
            raise ProgramFailed(how + _last_lines(outcome.stderr or outcome.stdout))
        if not names:
            raise ProgramFailed(f"`{self.spec.name}` has no GoogleTest case")
        return names

    def run(self, case: Case, name: str | None, state: GpuState) -> str | None:
        """Runs the program, or only its GoogleTest case `name`. Returns why it skipped, if so."""
        written = self.spec.program.budget or {}
        limits = budget.limits_of(written, {**case.axes, "target": case.target})
        state.measurements.counts |= any(METRICS[metric].is_counter for metric in limits)
        state.allowed.update(self.spec.waivers)
        job = self._job(case, state.device)
        # A launch that nothing observes needs no message to this process.
        if limits or state.measurements.counts or state.host_events:
            _observe(job, state)
        if name is None:
            outcome = self._execute(job, state)
            if outcome.status != 0:
                last = _last_lines(outcome.stderr or outcome.stdout)
                raise ProgramFailed(self._ending(job, outcome, "") + last)
        elif (skip := self._run_case(job, name, state)) is not None:
            return skip
        budget.enforce(limits, state)
        if state.device.backend.name != "emulator":
            reason = "only the emulator sees the launches of a program"
            state.unchecked |= dict.fromkeys(limits, reason)
        return None

    def _run_case(self, job: ProgramJob, name: str, state: GpuState) -> str | None:
        with contextlib.closing(googletest.Report()) as report:
            job.arguments += [googletest.only(name), report.option]
            outcome = self._execute(job, state)
            result = report.result(name)
        if result and result.failures:
            raise ProgramFailed("\n\n".join(result.failures))
        if result is None or outcome.status != 0:
            when = f"after {name} ended" if result else f"without a result for {name}"
            ending = self._ending(job, outcome, when) + _last_lines(outcome.stderr)
            raise ProgramFailed("\n".join([ending, *googletest.printed_failures(outcome.stdout)]))
        return result.skip

    def _execute(self, job: ProgramJob, state: GpuState) -> ProgramOutcome:
        if job.built:
            state.note_idle_defines(job.built)
        outcome = run_program(state.device.backend, state.device.builder, job)
        state.waived |= outcome.waived
        state.notes |= outcome.notes
        sys.stdout.write(outcome.stdout)
        sys.stderr.write(outcome.stderr)
        for error in outcome.errors:
            raise error
        return outcome

    def _job(self, case: Case, device: SharedDevice) -> ProgramJob:
        spec, built = self.spec, self._built(case, device)
        executable = built.path if built else spec.executable_of(case)
        if not executable.is_file():
            raise SetupError(f"the executable {os.path.normpath(executable)} does not exist")
        return ProgramJob(
            executable=executable,
            arguments=spec.arguments_of(case),
            folder=spec.folder,
            built=built,
            unset=googletest.IGNORED_VARIABLES,
            waivers=tuple(spec.waivers),
            level=device.level,
            launch_seconds=device.timeout,
            seconds=spec.program.timeout or _LAUNCH_TIMEOUTS * device.timeout,
        )

    def _ending(self, job: ProgramJob, outcome: ProgramOutcome, when: str) -> str:
        if outcome.status is not None:
            return f"`{self.spec.name}` {how_it_ended(outcome.status)} {when}".rstrip()
        return (
            f"hang: `{self.spec.name}` was still running after {job.seconds:g} s;"
            " if it needs longer, give it `timeout=`"
        )


def _observe(job: ProgramJob, state: GpuState) -> None:
    job.wants_counts, job.events = state.measurements.counts, state.host_events
    job.observer = HostLaunches(
        state.measurements,
        state.listener,
        source=job.built.request.source if job.built else job.executable,
        arch=state.target.arch,
        backend=state.device.backend.name,
        toolchain=job.built.toolchain if job.built else "unknown",
    )


def _last_lines(printed: str) -> str:
    return "".join(f"\n  {line}" for line in printed.rstrip().splitlines()[-_LAST_LINES:])
