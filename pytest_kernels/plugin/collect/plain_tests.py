"""Parametrizes tests that use the `gpu` fixture from their `smoke` and `extended` marks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pytest

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.plugin.collect.expansion import Expansion
from pytest_kernels.plugin.collect.items import broken, without_inherited_tiers
from pytest_kernels.plugin.names import TARGET_FIXTURE, TIERS
from pytest_kernels.plugin.session.run import Run
from pytest_kernels.spec.kernel import Origin
from pytest_kernels.spec.space import Case, Ledger, Space
from pytest_kernels.spec.tiers import Grid, axis_names, read_tiers, size

_TIERS = ("smoke", "extended")
_PARAM = type(pytest.param())


def parametrize(metafunc: pytest.Metafunc, run: Run) -> None:
    test = metafunc.definition
    collector, declared = test.parent, _declared(test)
    assert isinstance(collector, pytest.Collector)
    if not declared:
        if len(run.targets) > 1:
            archs = [target.arch for target in run.targets]
            metafunc.parametrize(TARGET_FIXTURE, run.targets, ids=archs, indirect=True)
        return
    key = (collector, test.name)
    try:
        space = Space(_tiers(declared, metafunc, run))
    except SpecError as error:
        origin = Origin(test.path, (test.reportinfo()[1] or 0) + 1)
        items = broken(collector, test.name, origin, error)
        run.unfinished[key] = lambda made: items
        return
    axes = axis_names(space.tiers)
    run.axes.update(axes)
    marks = {mark.name for mark in test.iter_markers()} - {*TIERS}
    ids = run.prefilter.ids(collector, test.name)
    cases = Expansion(run, test.nodeid, space, marks, ids, run.targets).cases()
    # If the selection excludes every case, keep one for pytest to collect and then deselect.
    cases = cases or [next(_every_case(space, run))]
    names = [*axes, TARGET_FIXTURE] if len(run.targets) > 1 else [*axes]
    if names:
        params = [_param(run, space, case, names) for case in cases]
        metafunc.parametrize(names, params, indirect=names[len(axes) :])
    own = [] if names else run.marks.of_case(cases[0], space.labels)
    run.unfinished[key] = functools.partial(_keep_only_case_tier, list(test.iter_markers()), own)


def _every_case(space: Space, run: Run) -> Iterator[Case]:
    for tier, grids in space.tiers.items():
        yield from space.cases(tier, grids, run.targets[0], Ledger())


def _declared(test: pytest.Item) -> list[pytest.Mark]:
    """Returns the tier marks of the function, or else of its class, or else of its module."""
    for node in test.iter_parents():
        if marks := [mark for mark in node.own_markers if mark.name in _TIERS]:
            return marks
    return []


def _tiers(
    declared: Sequence[pytest.Mark], metafunc: pytest.Metafunc, run: Run
) -> Mapping[str, Sequence[Grid]]:
    smoke, extended = (
        [each for mark in declared if mark.name == tier for each in _dicts(mark)] or None
        for tier in _TIERS
    )
    axes = axis_names(read_tiers(smoke, extended, {}))
    overrides = {axis: texts for axis, texts in run.settings.overrides.items() if axis in axes}
    tiers = read_tiers(smoke, extended, overrides)
    taken = _parametrized(metafunc.definition)
    if any(mark.name in _TIERS for mark in _marks_of_params(metafunc.definition)):
        raise SpecError(
            "both the test and one of its `pytest.param`s have a tier mark, so a case would be in"
            " two tiers; list the parameter's value as an axis of its tier instead"
        )
    for axis in axes:
        if axis not in metafunc.fixturenames:
            hint = suggest(axis, set(metafunc.fixturenames) - {"gpu", "request", TARGET_FIXTURE})
            raise SpecError(f"the test has no parameter for the axis `{axis}`{hint}")
        if axis in taken:
            raise SpecError(f"`{axis}` is both an axis and an argument of `parametrize`")
        for tier, grids in tiers.items():
            if any(axis not in grid for grid in grids):
                raise SpecError(f"`{tier}` gives no value for the axis `{axis}`")
    if not any(size(grid) for grids in tiers.values() for grid in grids):
        raise SpecError("the test has no cases, because an axis has no values")
    return tiers


def _dicts(mark: pytest.Mark) -> Iterator[object]:
    """Yields each dict of axes in a mark: `smoke(**axes)` or `smoke([dict(…), dict(…)])`."""
    arguments: Sequence[object] = mark.args or [{}]
    for argument in arguments:
        for each in argument if isinstance(argument, list) else [argument]:
            yield {**each, **mark.kwargs} if isinstance(each, Mapping) else each


def _parametrized(test: pytest.Item) -> set[str]:
    names: set[str] = set()
    for mark in test.iter_markers("parametrize"):
        written = mark.args[0] if mark.args else mark.kwargs.get("argnames", ())
        names.update(written.replace(",", " ").split() if isinstance(written, str) else written)
    return names


def _marks_of_params(test: pytest.Item) -> Iterator[pytest.Mark | pytest.MarkDecorator]:
    for mark in test.iter_markers("parametrize"):
        values = mark.args[1] if len(mark.args) > 1 else mark.kwargs.get("argvalues")
        # Iterators are skipped, because reading one here would exhaust it before pytest does.
        for value in values if isinstance(values, list | tuple) else ():
            yield from value.marks if isinstance(value, _PARAM) else ()


def _param(run: Run, space: Space, case: Case, names: Sequence[str]) -> Any:
    values = {**case.axes, TARGET_FIXTURE: case.target}
    parts = [case.target.arch] if TARGET_FIXTURE in names else []
    if case.axes:
        parts.append(case.id)
    marks = run.marks.of_case(case, space.labels)
    return pytest.param(*map(values.get, names), id="-".join(parts), marks=marks)


def _keep_only_case_tier(
    written: Sequence[pytest.Mark], own: Sequence[pytest.MarkDecorator], made: Any
) -> Any:
    """Removes all tier marks from each item but its case's own. pytest has no API for this."""
    stale = {id(mark) for mark in written if mark.name in _TIERS}
    for item in made:
        item.own_markers[:] = [mark for mark in item.own_markers if id(mark) not in stale]
        keywords = {key: item.keywords[key] for key in item.keywords if key not in _TIERS}
        item.keywords = type(item.keywords)(item)
        item.keywords.update(keywords | {mark.name: mark for mark in item.own_markers})
        for mark in own:
            item.add_marker(mark)
        if any(mark.name in _TIERS for mark in item.parent.iter_markers()):
            item.iter_markers_with_node = functools.partial(without_inherited_tiers, item)
    return made
