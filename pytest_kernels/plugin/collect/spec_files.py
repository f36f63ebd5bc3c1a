"""The pytest collector for spec files."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

import pytest

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.plugin.collect.expansion import Expansion
from pytest_kernels.plugin.collect.items import BrokenItem, CaseItem, ProgramCase, UnitItem, broken
from pytest_kernels.plugin.collect.programs import nested, program_nodes
from pytest_kernels.plugin.names import IMPORT_ITEM, TIERS
from pytest_kernels.plugin.session import RUN
from pytest_kernels.plugin.session.run import Run
from pytest_kernels.runtime.cases.explorer import EXPLORED, Explorer
from pytest_kernels.runtime.cases.key_registry import Registry
from pytest_kernels.runtime.cases.program_runner import ProgramRunner
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.cases.spec_checks import UNIT_TESTS
from pytest_kernels.spec.definition import define, wrong_arch
from pytest_kernels.spec.kernel import MADE, Kernel, Origin
from pytest_kernels.spec.outline import Outline, outline
from pytest_kernels.spec.program import Program
from pytest_kernels.spec.program_definition import define_program
from pytest_kernels.spec.space import Case, Space
from pytest_kernels.spec.tiers import axis_names

# How many of a spec's cases the tests of the `unit` tier check.
_UNIT_CASES = 200
_IMPORT_ERRORS = (ImportError, ModuleNotFoundError)


class SpecFile(pytest.Module):
    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        run = self.config.stash[RUN]
        try:
            names = vars(self.obj)
        except Exception as error:
            return self._unimportable(run, error)
        # A spec is named after the first variable that holds it.
        variables = {id(value): name for name, value in reversed(names.items())}
        others = list(super().collect())
        items: list[pytest.Item | pytest.Collector] = []
        registry = Registry()
        for spec in names.get(MADE, ()):
            name = variables.get(id(spec))
            try:
                if name is None:
                    raise SpecError(
                        f"assign this `{type(spec).__name__}` to a variable of its own, because its"
                        " tests are named after the variable"
                    )
                if isinstance(spec, Program):
                    items += self._program_items(run, name, spec)
                else:
                    items += self._spec_items(run, name, spec, registry)
            except Exception as error:
                items += broken(self, name or f"line{spec.origin.line}", spec.origin, error)
                make = functools.partial(BrokenItem.from_parent, origin=spec.origin, error=error)
                below = run.prefilter.below(self.path, name or "")
                items += (nested(self, (name or "", *names), make) for names in below)
        if not (items or others or names.get(MADE)):
            run.tally.notes.add(
                f"{self.path.name} defines no `Kernel` or `Program`; imported ones are not tested"
            )
        return [*items, *others]

    def _unimportable(self, run: Run, error: BaseException) -> list[pytest.Item]:
        cause = error.__cause__
        if isinstance(error, self.CollectError):
            # Show the user's own syntax or import error. For anything else, such as two modules
            # with the same name, pytest's message is more useful.
            is_users = isinstance(cause, SyntaxError) or type(cause) in _IMPORT_ERRORS
            error = cause if cause and is_users else SpecError(error)
        origin = Origin(self.path, 1)
        return [
            BrokenItem.from_parent(self, name=name, origin=origin, error=error)
            for name in run.prefilter.names(self.path) or [IMPORT_ITEM]
        ]

    def _spec_items(
        self, run: Run, name: str, kernel: Kernel, registry: Registry
    ) -> list[pytest.Item]:
        settings = run.settings
        definition = define(name, kernel, functools.partial(run.features.support, self.path))
        targets = run.target_choice.of_spec(definition)
        spec = outline(definition, targets, settings.overrides)
        run.axes |= spec.axes
        runner = Runner(spec.definition, settings.flags, settings.seed, run.store_files)
        marks = run.marks.of_spec(kernel.marks, spec.definition.op.name)
        self._note_idle(run, name, spec.idle)
        for tier in spec.empty_tiers:
            run.tally.notes.add(f"the {tier} tier of {self.path.name}::{name} has no cases")
        expansion = self._expansion(run, name, spec.space, marks, targets)
        cases = expansion.cases()
        cases += spec.example_cases(targets, cases)
        registry.add(runner, (case for case in cases if definition.supports(case.target.arch)))
        return [
            *self._unit_items(run, spec, runner, marks),
            *(self._case_item(run, spec, runner, case, marks) for case in cases),
            *(
                self._explored_items(run, spec, runner, expansion, marks)
                if settings.explore
                else ()
            ),
        ]

    def _explored_items(
        self,
        run: Run,
        spec: Outline,
        runner: Runner,
        expansion: Expansion,
        marks: Sequence[pytest.MarkDecorator],
    ) -> Iterator[pytest.Item]:
        # A known bug need not show in an explored case, so a strict `xfail` is made lenient.
        expected = [
            pytest.mark.xfail(*mark.args, **{**mark.kwargs, "strict": False})
            for mark in (*(each.mark for each in marks), *self.iter_markers())
            if mark.name == "xfail"
        ]
        own = [*expected, *marks, run.marks.named(EXPLORED, "the cases of --kernel-explore")]
        explorers = set()
        for explorer, case in expansion.explored(runner, spec):
            explorers.add(explorer)
            yield self._case_item(run, spec, runner, case, own, explorer)
        label = f"{self.path.name}::{spec.definition.name}"
        run.tally.notes.update(
            f"{label} was {note}" for each in explorers for note in each.shortfalls()
        )

    def _program_items(
        self, run: Run, name: str, program: Program
    ) -> list[pytest.Item | pytest.Collector]:
        spec = define_program(name, program)
        targets = run.target_choice.of_spec(spec)
        space = spec.space(targets, run.settings.overrides)
        run.axes.update(axis_names(space.tiers))
        runner = ProgramRunner(spec, run.settings.flags)
        marks = run.marks.of_spec(program.marks, None)
        self._note_idle(run, name, spec.idle_axes(space))
        items: list[pytest.Item | pytest.Collector] = []
        for case in self._expansion(run, name, space, marks, targets).cases():
            own = [*run.marks.of_case(case, space.labels), *marks]
            if reason := wrong_arch(name, spec.archs, case.target.arch):
                own.append(pytest.mark.skip(reason=reason))
            # A case without axes has only its tier for an id.
            label = "-".join([*_arch(run, case), *([case.id] if case.listed else [])])
            names = _item_name(run, name, case), f"{name}::{label}".removesuffix("::")
            items += program_nodes(run, ProgramCase(runner, case, self, own, *names))
        return items

    def _note_idle(self, run: Run, name: str, axes: Sequence[str]) -> None:
        for axis in axes:
            run.tally.notes.add(f"nothing in {self.path.name}::{name} uses its axis `{axis}`")

    def _expansion(
        self,
        run: Run,
        name: str,
        space: Space,
        marks: Sequence[pytest.MarkDecorator],
        targets: Sequence[Target],
    ) -> Expansion:
        common = {mark.name for mark in self.iter_markers() if mark.name not in TIERS}
        common |= {mark.name for mark in marks}
        ids = run.prefilter.ids(self, name)
        if ids is not None:
            ids |= {names[0] for names in run.prefilter.below(self.path, name)}
        label = f"{self.nodeid or self.name}::{name}"
        return Expansion(run, label, space, common, ids, targets)

    def _unit_items(
        self, run: Run, spec: Outline, runner: Runner, marks: Sequence[pytest.MarkDecorator]
    ) -> Iterator[pytest.Item]:
        # A spec's `xfail` or `skip` is about its kernel, which the unit tier never runs.
        marks = [mark for mark in marks if mark.name not in ("xfail", "skip", "skipif")]
        for label, check in UNIT_TESTS.items():
            yield UnitItem.from_parent(
                self,
                name=f"{spec.definition.name}[{label}]",
                origin=spec.definition.kernel.origin,
                marks=[run.marks.named("unit"), *marks],
                check=lambda check=check: check(runner, spec.sample(_UNIT_CASES)),
            )

    def _case_item(
        self,
        run: Run,
        spec: Outline,
        runner: Runner,
        case: Case,
        marks: Sequence[pytest.MarkDecorator],
        explorer: Explorer | None = None,
    ) -> pytest.Item:
        marks = [*run.marks.of_case(case, spec.space.labels), *marks]
        if reason := spec.skip_reason(case):
            marks = [*marks, pytest.mark.skip(reason=reason)]
        name = _item_name(run, spec.definition.name, case)
        return CaseItem.from_parent(
            self, name=name, runner=runner, outline=spec, case=case, marks=marks, explorer=explorer
        )


def _item_name(run: Run, spec: str, case: Case) -> str:
    return f"{spec}[{'-'.join([*_arch(run, case), case.id])}]"


def _arch(run: Run, case: Case) -> list[str]:
    return [case.target.arch] if len(run.targets) > 1 else []
