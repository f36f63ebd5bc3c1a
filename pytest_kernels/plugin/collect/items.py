"""The pytest items that are made from a spec."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.findings import TooCostly
from pytest_kernels.plugin.names import TIERS, is_kernel_test
from pytest_kernels.plugin.session import RUN
from pytest_kernels.report.tracebacks import users_frames
from pytest_kernels.runtime.cases.explorer import Explorer
from pytest_kernels.runtime.cases.program_runner import ProgramRunner
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.cases.zeros import ZerosCheck
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec.error_origin import keyword_error
from pytest_kernels.spec.exploration import HARD_INPUTS, ORDINARY
from pytest_kernels.spec.kernel import Origin
from pytest_kernels.spec.outline import Outline
from pytest_kernels.spec.space import Case

_ZEROS_CHECKS: pytest.StashKey[dict[tuple[Runner, str, str, bool], ZerosCheck]] = pytest.StashKey()


def without_inherited_tiers(
    item: pytest.Item, name: str | None = None
) -> Iterator[tuple[Any, pytest.Mark]]:
    """Yields an item's marks, less the tier marks of its class or file: a case has one tier."""
    for node, mark in pytest.Item.iter_markers_with_node(item, name):
        if node is item or mark.name not in TIERS:
            yield node, mark


class SpecItem(pytest.Item):
    def __init__(
        self, *, origin: Origin, marks: Iterable[pytest.MarkDecorator], **keywords: Any
    ) -> None:
        # Without an explicit node id, pytest 9.2 treats `[…]` as part of the name, and `--lf`
        # cannot find the item.
        super().__init__(nodeid=f"{keywords['parent'].nodeid}::{keywords['name']}", **keywords)
        self.kernel_origin = origin
        for mark in marks:
            self.add_marker(mark)

    def iter_markers_with_node(self, name: str | None = None) -> Iterator[tuple[Any, pytest.Mark]]:
        return without_inherited_tiers(self, name)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if users_frames(excinfo.tb) or self.config.getoption("fulltrace", False):
            return super().repr_failure(excinfo, style)
        # pytest would spend 0.1 s formatting the plugin's frames, which are not shown anyway.
        return str(excinfo.value)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.kernel_origin.line - 1, self.name

    def hold_gpu(self, case: Case) -> GpuState:
        """Keeps a GPU state until teardown, as the `gpu` fixture does, for timing and dumps."""
        self._held = contextlib.ExitStack()
        self.addfinalizer(self.release)
        return self._held.enter_context(self.config.stash[RUN].gpu_state(case.target, self))

    def release(self) -> None:
        """Frees the case's buffers."""
        vars(self).pop("_held", contextlib.ExitStack()).close()


class CaseItem(SpecItem):
    def __init__(
        self,
        *,
        runner: Runner,
        outline: Outline,
        case: Case,
        explorer: Explorer | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(origin=runner.spec.kernel.origin, **keywords)
        # What made the case, if it is one of `--kernel-explore`.
        self.explorer = explorer
        self.runner = runner
        self.outline = outline
        self.case = case

    def runtest(self) -> None:
        if self.case.rejection:
            # A rejected case is skipped unless its spec has no valid case selected.
            raise keyword_error(
                "key", f"invalid: {self.case.rejection}\n  no selected case is valid"
            )
        run = self.config.stash[RUN]
        state = self.hold_gpu(self.case)
        if run.settings.build_only:
            self.runner.build(self.case, state)
            return
        costly = self.outline.costly_features(self.case)
        state.is_costly = bool(costly)
        try:
            self.runner.run(self.case, state)
        except TooCostly as error:
            if not costly:
                raise
            reason = f"`{costly[0]}` was not tested: {error}"
            raise pytest.skip.Exception(reason, _use_item_location=True) from None
        finally:
            if self.explorer and state.problem:
                self._settle_inputs(state.problem.hard_inputs, state)
        assert state.problem
        # Hard inputs are used only if they tell a right output from a wrong one.
        if state.problem.hard_inputs == ORDINARY:
            self._zeros_check().require(self.case, state.problem, state.device)

    def _settle_inputs(self, kind: str, state: GpuState) -> None:
        """Records the kind of inputs that suited an explored case, for shrinking and reports."""
        if kind == ORDINARY and len(self.case.explored) > 1:
            state.notes.add(
                f"{self.path.name}::{self.runner.spec.name} was explored on ordinary inputs where"
                " its `init` or its reference allowed no hard ones"
            )
        self.case = replace(self.case, explored=(kind,))
        if kind != ORDINARY and (mark := self.get_closest_marker("kernel")):
            self.add_marker(pytest.mark.kernel(**{**mark.kwargs, HARD_INPUTS: kind}), append=False)

    def _zeros_check(self) -> ZerosCheck:
        checks = self.config.stash.setdefault(_ZEROS_CHECKS, {})
        # An explored case must not vouch for the listed ones, which also run without it.
        key = self.runner, self.case.tier, self.case.target.arch, bool(self.explorer)
        if key not in checks:
            with_smoke = self.config.stash[RUN].prefilter.may_match(
                lambda name, keywords: name == "smoke" if name in TIERS else None
            )
            checks[key] = ZerosCheck(self.runner, self.outline, self.case, with_smoke)
        return checks[key]


@dataclass(frozen=True, eq=False)
class ProgramCase:
    """One case of a `Program`, which all its tests share."""

    runner: ProgramRunner
    case: Case
    module: pytest.Collector
    marks: Sequence[pytest.MarkDecorator]
    # The name of the whole program's test, and what the names of its GoogleTest cases start with.
    # The latter has no brackets, because pytest takes all that follows a `[` for parameters.
    name: str
    prefix: str

    def item(self, gtest_case: str | None = None) -> ProgramItem:
        name = f"{self.prefix}::{gtest_case}" if gtest_case else self.name
        return ProgramItem.from_parent(self.module, name=name, program=self, gtest_case=gtest_case)


class ProgramItem(SpecItem):
    """Runs a whole program, or only its GoogleTest case `gtest_case`."""

    def __init__(self, *, program: ProgramCase, gtest_case: str | None, **keywords: Any) -> None:
        super().__init__(origin=program.runner.spec.program.origin, marks=program.marks, **keywords)
        self.program, self.runner, self.case = program, program.runner, program.case
        self.gtest_case = gtest_case
        # Whether the program has been built and asked for its cases, and the error if that failed.
        self.is_expanded = False
        self.error: Exception | None = None

    @property
    def prefix_id(self) -> str:
        """What the node ids of the program's GoogleTest cases start with."""
        return f"{self.program.module.nodeid}::{self.program.prefix}::"

    def runtest(self) -> None:
        if self.error:
            raise self.error
        state = self.hold_gpu(self.case)
        if self.config.stash[RUN].settings.build_only:
            self.runner.build(self.case, state.device)
        elif (reason := self.runner.run(self.case, self.gtest_case, state)) is not None:
            raise pytest.skip.Exception(reason, _use_item_location=True)


class UnitItem(SpecItem):
    def __init__(self, *, check: Callable[[], None], **keywords: Any) -> None:
        super().__init__(**keywords)
        self._check = check

    def runtest(self) -> None:
        self._check()


class BrokenItem(SpecItem):
    """A failing item that replaces the tests that could not be made because of an error.

    A collection error would stop every other test. The marks of the missing tests are unknown,
    so this item takes any marks that make it match `-m`.
    """

    def __init__(self, *, error: BaseException, parent: pytest.Collector, **keywords: Any) -> None:
        run = parent.config.stash[RUN]
        inherited = {mark.name for mark in parent.iter_markers()} - {*TIERS}
        atoms = run.prefilter.witness(lambda name, keywords: name in inherited or None) or []
        marks = [run.marks.named(name).with_args(**dict(pairs)) for name, pairs in atoms]
        super().__init__(parent=parent, marks=marks, **keywords)
        self.error = error

    def runtest(self) -> None:
        raise self.error


def builds_something(item: pytest.Item) -> bool:
    if isinstance(item, ProgramItem):
        return bool(item.runner.spec.sources)
    return is_kernel_test(item) and not isinstance(item, UnitItem)


def broken(
    parent: pytest.Collector, name: str, origin: Origin, error: BaseException
) -> list[pytest.Item]:
    """Returns a BrokenItem for each id that the command line names, or else a single one."""
    ids = parent.config.stash[RUN].prefilter.ids(parent, name)
    names = [f"{name}[{each}]" for each in sorted(ids)] if ids else [name]
    return [BrokenItem.from_parent(parent, name=each, origin=origin, error=error) for each in names]
