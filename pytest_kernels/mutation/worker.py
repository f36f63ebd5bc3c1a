"""What each process does: it runs tests on the original code, on probes, and on mutants."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from pytest_kernels.build import batches
from pytest_kernels.build.cache.lookup import settings_of
from pytest_kernels.cxx.syntax import Node
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.meter import Meter, metering
from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SetupError
from pytest_kernels.mutation.builder import EditingBuilder, Edits, real
from pytest_kernels.mutation.instrument import with_mutant
from pytest_kernels.mutation.ir_digest import ir_digest
from pytest_kernels.mutation.mutant import Mutant, Status, Verdict

# A mutant's budget is this many times the ticks of the unmutated test, and then some. A right
# mutant may need far more than the original, if the compiler no longer unrolls its loops.
_BUDGET_FACTOR, _BUDGET_SLACK = 32, 1 << 15
# Estimates in seconds, from counts that do not depend on the machine's load: of a test, of one tick
# on the schemata, of starting a build, and of each instance in it.
_TEST_COST, _TICK_COST, _BUILD_COST, _INSTANCE_COST = 2e-3, 5e-6, 0.8, 0.15
# A build takes this many times as long if it has host code, or is nvcc's.
_SLOW_BUILD = 3
# The schemata get this share of the cost of a mutant's own build. A mutant that lasts so long is a
# likely survivor, and those need their own builds anyway.
_SCHEMATA_SHARE = 1 / 4


class Ending(NamedTuple):
    """How a test ended. A skip or an expected failure has not passed, but has no error."""

    passed: bool
    error: BaseException | None = None


class Suite(Protocol):
    """The selected tests, by number."""

    builder: EditingBuilder
    names: Sequence[str]

    def run(self, test: int) -> Ending: ...

    def imported(self) -> Set[str]:
        """At least the user's Python files that have been imported since the last call."""


class KernelDigest(NamedTuple):
    name: str
    real: str
    checked: str


@dataclass(frozen=True)
class Baseline:
    """One test's run on the unmutated code."""

    passed: bool
    failure: str | None
    ticks: int
    # The real paths of the project's files that each build read.
    requests: Mapping[Request, Set[Path]]
    kernels: frozenset[KernelDigest]
    # The Python files and the digests of the compilers, on which stored verdicts depend.
    imported: Set[str]
    compilers: Set[str]

    @property
    def cost(self) -> float:
        return _TEST_COST + _TICK_COST * self.ticks


@dataclass(frozen=True)
class Plan:
    baselines: Mapping[int, Baseline]
    schemata: Edits
    # The numbers of the mutants that the schemata hold.
    switched: Set[int]


class Trial(NamedTuple):
    number: int
    mutant: Mutant
    tests: Sequence[int]


class Worker:
    def __init__(self, suite: Suite) -> None:
        self._suite, self._builder = suite, suite.builder
        # Each holds its kernel, so that no other gets that `id`.
        self._digests: dict[int, tuple[KernelCode, KernelDigest]] = {}
        self._kills: Counter[int] = Counter()
        # Each test's ticks on the schemata with no mutant chosen, or None if it fails there.
        self._controls: dict[int, int | None] = {}
        self._probes: Edits
        self._plan: Plan

    def baseline(self, test: int) -> Baseline:
        builder, meter = self._builder, Meter()
        builder.requested = {}
        passed, error = self._run(test, None, meter)
        # A test may expect a build to fail, and that has nothing to mutate.
        requests = {
            request: {real(request.folder / name) for name in builder.project_files(request)}
            for request in builder.requested
            if passed and builder.stored(request)
        }
        return Baseline(
            passed=passed,
            failure=_summary(error) if error else None,
            ticks=meter.ticks,
            requests=requests,
            kernels=self._launched(meter),
            imported=self._suite.imported(),
            compilers={builder.cache.compiler(settings_of(each))[1] for each in requests},
        )

    def functions(self, request: Request) -> list[Node] | str:
        """The user's device functions, or why they cannot be read."""
        try:
            return self._builder.device_functions(request)
        except BuildError as error:
            return str(error)

    def build(self, task: tuple[Edits, Sequence[Request]]) -> list[str]:
        """Builds a batch, and returns its errors."""
        errors = []
        self._builder.expect(*task)
        for request in task[1]:
            try:
                self._builder.built(request)
            except BuildError as error:
                errors.append(str(error))
        return errors

    def use_probes(self, edits: Edits) -> None:
        self._probes = edits

    def probe(self, test: int) -> Set[int] | None:
        """The probes that a test reaches, or None if it does not pass with them."""
        meter = Meter()
        return meter.reached if self._run_instrumented(test, self._probes, meter).passed else None

    def follow(self, plan: Plan) -> None:
        self._plan = plan

    def judge(self, trial: Trial) -> Verdict:
        baselines = self._plan.baselines
        # The cheapest go first, but a test counts as cheaper for each mutant that it has killed.
        tests = sorted(trial.tests, key=lambda n: baselines[n].cost / (1 + self._kills[n]))
        trial = trial._replace(tests=tests)
        is_switched = trial.number in self._plan.switched
        return (self._on_schemata(trial) if is_switched else None) or self._on_own_build(trial)

    def _on_schemata(self, trial: Trial) -> Verdict | None:
        """Only a kill is final, so every survivor has had a real build."""
        plan = self._plan
        build = _build_cost(set(self._requests(trial)))
        left = _SCHEMATA_SHARE * build
        for test in trial.tests:
            if left < 0:
                break
            if plan.baselines[test].cost > build or (ticks := self._control(test)) is None:
                continue
            meter, started = Meter(trial.number, _budget(ticks)), time.process_time()
            _, error = self._run_instrumented(test, plan.schemata, meter)
            if isinstance(error, NotEmulated | SetupError | BuildError):
                return None
            if error:
                return self._kill(test, error, meter)
            # A mutant may be far slower than the original, as when it needs the race passes.
            left -= max(plan.baselines[test].cost, time.process_time() - started)
        return None

    def _control(self, test: int) -> int | None:
        if test not in self._controls:
            meter = Meter()
            passed, _ = self._run_instrumented(test, self._plan.schemata, meter)
            self._controls[test] = meter.ticks if passed else None
        return self._controls[test]

    def _on_own_build(self, trial: Trial) -> Verdict:
        mutant = trial.mutant
        edits = Edits({mutant.file.path: with_mutant(mutant)})
        self._builder.expect(edits, self._requests(trial))
        self._digests.clear()
        unchanged: set[KernelDigest] = set()
        differs, undecided = False, ""
        for test in trial.tests:
            baseline = self._plan.baselines[test]
            if baseline.kernels <= unchanged:
                continue
            meter = Meter(0, _budget(baseline.ticks))
            passed, error = self._run(test, edits, meter)
            if isinstance(error, BuildError):
                return Verdict(Status.COMPILE_ERROR, str(error))
            if error and not isinstance(error, NotEmulated | SetupError):
                return self._kill(test, error, meter)
            if not passed:
                undecided = _summary(error) if error else f"{self._suite.names[test]} was skipped"
            launched = self._launched(meter)
            unchanged |= launched & baseline.kernels
            differs |= {each[:2] for each in launched} != {each[:2] for each in baseline.kernels}
        if undecided:
            return Verdict(Status.NO_VERDICT, undecided)
        return Verdict(Status.SURVIVED if differs else Status.EQUIVALENT)

    def _requests(self, trial: Trial) -> Iterator[Request]:
        return (request for test in trial.tests for request in self._plan.baselines[test].requests)

    def _kill(self, test: int, error: BaseException, meter: Meter) -> Verdict:
        self._kills[test] += 1
        status = Status.TIMEOUT if meter.is_exhausted else Status.KILLED
        return Verdict(status, _summary(error), self._suite.names[test])

    def _run_instrumented(self, test: int, edits: Edits, meter: Meter) -> Ending:
        ending = self._run(test, edits, meter)
        # A spec's `budget` is checked last, and instrumented code is bound to exceed it.
        is_over = isinstance(ending.error, KernelFault) and ending.error.kind == "budget"
        return Ending(True) if is_over else ending

    def _run(self, test: int, edits: Edits | None, meter: Meter) -> Ending:
        self._builder.edits = edits
        with metering(meter):
            return self._suite.run(test)

    def _launched(self, meter: Meter) -> frozenset[KernelDigest]:
        for key, code in meter.kernels.items():
            if key not in self._digests:
                forms = (code.ir, code.checked_ir)
                digests = (ir_digest(ir(), code.linkage_name) if ir else "" for ir in forms)
                self._digests[key] = code, KernelDigest(code.name, *digests)
        return frozenset(self._digests[key][1] for key in meter.kernels)


def _build_cost(requests: Set[Request]) -> float:
    is_slow = any(each.linked or vendor_of(each.arch) == "nvidia" for each in requests)
    builds = len(batches.split(requests, cores=1))
    return (_BUILD_COST * builds + _INSTANCE_COST * len(requests)) * (_SLOW_BUILD if is_slow else 1)


def _budget(ticks: int) -> int:
    return _BUDGET_FACTOR * ticks + _BUDGET_SLACK


def _summary(error: BaseException) -> str:
    first = str(error).strip().partition("\n")[0]
    return first if isinstance(error, KernelFault) else f"{type(error).__name__}: {first}"
