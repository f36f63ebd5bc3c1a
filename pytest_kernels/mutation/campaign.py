"""One run of mutation testing: the baseline, the mutants, their probes and their verdicts."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pytest_kernels.build import batches
from pytest_kernels.build.digests import Digests, digest_json
from pytest_kernels.code_digest import code_digest
from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.cxx.syntax import Kind
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import SetupError
from pytest_kernels.mutation import instrument
from pytest_kernels.mutation.builder import Edits, real
from pytest_kernels.mutation.changes import Changes
from pytest_kernels.mutation.discovery import FunctionMutants, distinct
from pytest_kernels.mutation.instrument import Instrumented
from pytest_kernels.mutation.journal import Journal
from pytest_kernels.mutation.marks import read_marks
from pytest_kernels.mutation.mutant import Mutant, Probe, SourceFile, Status, Verdict
from pytest_kernels.mutation.operators import KINDS
from pytest_kernels.mutation.progress import Progress
from pytest_kernels.mutation.worker import Baseline, Plan, Trial, Worker
from pytest_kernels.mutation.workers import Crash, Workers
from pytest_kernels.report.words import count

Task = TypeVar("Task")
Result = TypeVar("Result")

_SHOWN_FAILURES = 10
# After so many attempts to compile instrumented code, the builds that still fail go without it.
_MOST_ATTEMPTS = 12
_CITED = re.compile(r"^(.+?):(\d+):(?:(\d+):)? (?:fatal )?(error|note)", re.M)


@dataclass(frozen=True)
class Selection:
    """What to test. `settings` holds all that affects a verdict, apart from files."""

    tests: Sequence[str]
    settings: object
    root: Path
    # Where the journals are kept.
    folder: Path
    resumes: bool
    changes: Changes | None
    # Why each test that builds nothing has no mutants, if that is known beforehand.
    unbuilt: Mapping[int, str]


@dataclass
class Results:
    verdicts: dict[Mutant, Verdict] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Campaign:
    def __init__(self, selection: Selection, workers: Workers[Worker], progress: Progress) -> None:
        self._selection, self._workers, self._progress = selection, workers, progress
        self._baselines: dict[int, Baseline] = {}
        # The project's files that each build read, and the tests whose builds read each file.
        self._files: dict[Request, Set[Path]] = {}
        self._users: dict[Path, set[int]] = defaultdict(set)
        self._sources: dict[Path, SourceFile] = {}
        self._results = Results()

    def run(self) -> Results:
        self._run_baseline()
        journal, mutants = self._journal(), self._mutants()
        verdicts = self._marked(mutants)
        if changes := self._selection.changes:
            changed = functools.cache(changes.lines)
            mutants = [each for each in mutants if changed(each.file).intersection(each.lines)]
        known = {m: verdict for m in mutants if m not in verdicts and (verdict := journal.get(m))}
        if known:
            self._note(f"{count(len(known), 'verdict')} came from an earlier run; see --restart")
        verdicts |= known
        for mutant, verdict in self._judge([each for each in mutants if each not in verdicts]):
            verdicts[mutant] = verdict
            journal.add(mutant, verdict)
        self._results.verdicts = {mutant: verdicts[mutant] for mutant in mutants}
        return self._results

    def _run_baseline(self) -> None:
        names, failures = self._selection.tests, {}
        for test, baseline in self._map("tests", Worker.baseline, range(len(names))):
            if isinstance(baseline, Crash):
                failures[test] = f"its process {baseline.how}"
            elif baseline.failure:
                failures[test] = baseline.failure
            elif baseline.passed:
                self._baselines[test] = baseline
        if failures:
            shown = [f"\n  {names[n]}: {failures[n]}" for n in sorted(failures)[:_SHOWN_FAILURES]]
            raise SetupError(
                f"the suite must pass before it is mutated, but {len(failures):,} of its tests"
                f" failed:{''.join(shown)}"
            )
        for test in sorted(self._baselines):
            self._files |= self._baselines[test].requests
            for file in set().union(*self._baselines[test].requests.values()):
                self._users[file].add(test)
            if test in self._selection.unbuilt:
                self._note(f"not mutated: {self._selection.unbuilt[test]}")
        if not self._files:
            notes = "".join(f"\n  {note}" for note in self._results.notes)
            raise SetupError(f"no selected test passes on a kernel that it builds{notes}")

    def _journal(self) -> Journal:
        selection, digest = self._selection, Digests()
        python = set[str]().union(*(each.imported for each in self._baselines.values()))
        files = sorted({*map(str, self._users), *python})
        code = code_digest("."), code_digest("include", pattern="*.h")
        compilers = sorted({name for each in self._baselines.values() for name in each.compilers})
        passed = [selection.tests[test] for test in sorted(self._baselines)]
        inputs = code, compilers, selection.settings, passed, files, list(map(digest, files))
        name = digest_json(str(selection.root), selection.tests)
        return Journal(selection.folder / f"{name}.jsonl", digest_json(inputs), selection.resumes)

    def _mutants(self) -> list[Mutant]:
        # The instances of one source have the same tree, unless their macros differ.
        requests = {replace(each, entry="", symbols=()): each for each in self._files}.values()
        for request in requests:
            if is_machine_code(request.source):
                self._note(f"not mutated: {self._name(request.source)} is assembly or machine code")
        readable = [each for each in requests if not is_machine_code(each.source)]
        trees, mutants = dict(self._map("sources", Worker.functions, readable)), list[Mutant]()
        for request in readable:
            functions = trees[request]
            if isinstance(functions, Crash | str):
                why = functions if isinstance(functions, str) else f"its reader {functions.how}"
                self._note(f"not mutated: {self._name(request.source)}: {why}")
                continue
            if not functions:
                self._note(f"not mutated: {self._name(request.source)} has no device code of yours")
            read = functools.cache(functools.partial(self._source, request.folder))
            is_cuda = vendor_of(request.arch) == "nvidia"
            for function in functions:
                mutants += FunctionMutants(function, read, is_cuda, bool(request.linked))
                for node in (each for each in function.walk() if each.kind is Kind.UNREAD):
                    place = f"{self._name(read(node.file).path)}:{node.line}"
                    self._note(f"not mutated: code at {place} could not be parsed")
        if not mutants:
            notes = "".join(f"\n  {note}" for note in self._results.notes)
            raise SetupError(f"the selected tests build no device code that can be mutated{notes}")
        return distinct(mutants)

    def _source(self, folder: Path, name: str) -> SourceFile:
        path = real(real(folder) / name)
        if path not in self._sources:
            self._sources[path] = SourceFile.read(path)
        return self._sources[path]

    def _marked(self, mutants: Sequence[Mutant]) -> dict[Mutant, Verdict]:
        verdicts: dict[Mutant, Verdict] = {}
        for file in self._sources.values():
            name, own = self._name(file.path), [each for each in mutants if each.file is file]
            for mark in read_marks(file, name, KINDS):
                named = list(filter(mark.names, own))
                verdicts |= dict.fromkeys(named, Verdict(Status.MARKED, mark.reason))
                if not named:
                    self._note(f"the comment at {name}:{mark.comment_line} marks no mutant")
        return verdicts

    def _judge(self, mutants: Sequence[Mutant]) -> Iterator[tuple[Mutant, Verdict]]:
        if not mutants:
            return
        reaching, unmeasured = self._probe(mutants)
        trials: list[Trial] = []
        for mutant in mutants:
            users = self._users[mutant.file.path]
            reached = reaching.get(mutant.probe, users)
            if tests := users & (reaching.get(mutant.difference, reached) | unmeasured):
                trials.append(Trial(len(trials) + 1, mutant, sorted(tests)))
            elif reached:
                yield mutant, Verdict(Status.EQUIVALENT)
            else:
                yield mutant, Verdict(Status.NO_COVERAGE, reached_by=[])
        switchable = {
            each.number: each.mutant for each in trials if instrument.can_switch(each.mutant)
        }
        schemata, switched = self._compile("mutants", switchable, instrument.with_mutants)
        self._workers.share(Worker.follow, Plan(self._baselines, schemata, switched))
        survivors = 0
        for trial, verdict in self._map("mutants", Worker.judge, trials):
            if isinstance(verdict, Crash):
                verdict = Verdict(Status.NO_VERDICT, f"the process that ran it {verdict.how}")
            if verdict.status is Status.SURVIVED:
                survivors += 1
                self._progress.remark = f"{survivors:,} survived"
                names = [
                    self._selection.tests[n] for n in sorted(reaching.get(trial.mutant.probe, ()))
                ]
                verdict = replace(verdict, reached_by=names or None)
            yield trial.mutant, verdict

    def _probe(self, mutants: Sequence[Mutant]) -> tuple[dict[Probe | None, set[int]], set[int]]:
        """The tests that reach each probe that compiles, and those that could not be probed."""
        wanted = (probe for each in mutants for probe in (each.probe, each.difference) if probe)
        probes = dict(enumerate(dict.fromkeys(wanted)))
        write = functools.partial(instrument.with_probes, count=len(probes))
        edits, kept = self._compile("probes", probes, write)
        self._workers.share(Worker.use_probes, edits)
        reaching: dict[Probe | None, set[int]] = {probes[number]: set() for number in kept}
        unmeasured = set()
        tests = set[int]().union(*(self._users[file] for file in edits.texts))
        for test, reached in self._map("tests with probes", Worker.probe, sorted(tests)):
            if reached is None or isinstance(reached, Crash):
                unmeasured.add(test)
            else:
                for number in reached:
                    reaching[probes[number]].add(test)
        if unmeasured:
            self._note(
                f"{count(len(unmeasured), 'test')} did not pass with probes, and so ran on every"
                f" mutant; the first is {self._selection.tests[min(unmeasured)]}"
            )
        return reaching, unmeasured

    def _compile(
        self,
        what: str,
        parts: Mapping[int, Task],
        write: Callable[[SourceFile, Mapping[int, Task]], Instrumented],
    ) -> tuple[Edits, set[int]]:
        """Builds instrumented sources, leaving out the parts that the compiler rejects."""
        kept = set(parts)
        for _ in range(_MOST_ATTEMPTS):
            by_file: dict[SourceFile, dict[int, Task]] = defaultdict(dict)
            for number in sorted(kept):
                part = parts[number]
                assert isinstance(part, Mutant | Probe)
                by_file[part.file][number] = parts[number]
            written = {file.path: write(file, own) for file, own in by_file.items()}
            edits = Edits({path: each.text for path, each in written.items()})
            requests = (each for each, files in self._files.items() if files & written.keys())
            tasks = [(edits, batch) for batch in batches.split(requests, self._workers.count)]
            rejected: set[int] = set()
            for (_, batch), errors in self._map(f"builds with {what}", Worker.build, tasks):
                for error in () if isinstance(errors, Crash) else errors:
                    rejected |= _causes(error, batch[0].folder, written)
            if not rejected:
                break
            kept -= rejected
        return edits, kept

    def _map(
        self, what: str, function: Callable[[Worker, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | Crash]]:
        listed = list(tasks)
        return self._progress.of(what, len(listed), self._workers.map(function, listed))

    def _name(self, path: Path) -> str:
        return os.path.relpath(path)

    def _note(self, text: str) -> None:
        if text not in self._results.notes:
            self._results.notes.append(text)


def _causes(error: str, folder: Path, written: Mapping[Path, Instrumented]) -> set[int]:
    """An error inside a library's template cites the user's line only in a note."""
    found: dict[str, set[int]] = {"error": set(), "note": set()}
    for name, line, column, severity in _CITED.findall(error):
        if file := written.get(real(folder / name)):
            found[severity] |= file.causes(int(line), int(column) if column else None)
    return found["error"] or found["note"]
