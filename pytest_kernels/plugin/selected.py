"""What happens once pytest has selected the tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pytest

from pytest_kernels.findings import suggest
from pytest_kernels.plugin.items import BrokenItem, CaseItem, SpecItem
from pytest_kernels.plugin.options import typed_axes
from pytest_kernels.plugin.run import Run
from pytest_kernels.plugin.state import is_kernel_test


def settle(run: Run, collected: Sequence[pytest.Item], items: list[pytest.Item]) -> None:
    broken = [item for item in collected if isinstance(item, BrokenItem)]
    # The axes of a broken spec are unknown.
    if not broken:
        run.tally.refusals.update(_unknown_axes(run, collected))
    if run.tally.refusals:
        items.clear()
        # A worker's refusal reaches the controller with its tally.
        if not hasattr(run.config, "workerinput"):
            raise pytest.UsageError(*sorted(run.tally.refusals))
    for item in set(broken).difference(items):
        run.tally.notes.add(f"{item.nodeid} is broken, and was deselected")
    tests = list(filter(is_kernel_test, items))
    cases = [item for item in tests if isinstance(item, CaseItem)]
    cases_to_run = _skip_rejected(run, cases)
    run.tally.notes.update(run.folders.notes())
    run.needs_compiler = bool(cases) or not all(isinstance(item, SpecItem) for item in tests)
    if run.config.getoption("collectonly"):
        return
    planned = (request for item in cases_to_run for request in item.runner.plan(item.case))
    if requests := list(dict.fromkeys(planned)):
        run.builder.plan(requests)


def _skip_rejected(run: Run, cases: Sequence[CaseItem]) -> list[CaseItem]:
    """Returns the cases that will run. A spec with only rejected ones is left to fail."""
    wanted = [item for item in cases if not item.get_closest_marker("skip")]
    valid = [item for item in wanted if not item.case.rejection]
    running = {item.runner for item in valid}
    for item in wanted:
        case = item.case
        if case.key and case.rejection and item.runner in running:
            item.add_marker(pytest.mark.skip(reason=f"invalid: {case.rejection}"))
            instance = f"{item.runner.spec.name} {case.key.encode_identifier()}"
            run.tally.rejected.add(f"{instance}: {case.rejection}")
    return valid


def _unknown_axes(run: Run, collected: Sequence[pytest.Item]) -> Iterator[str]:
    for axis in typed_axes(run.config):
        if axis not in run.axes:
            yield f"--kernel-set: no spec has the axis `{axis}`{suggest(axis, run.axes)}"
    for axis in run.selection.axes() - run.axes:
        marks = (mark for item in collected for mark in item.iter_markers("kernel"))
        if not any(axis in mark.kwargs for mark in marks):
            yield f"-m: no spec has the axis `{axis}`{suggest(axis, run.axes)}"
