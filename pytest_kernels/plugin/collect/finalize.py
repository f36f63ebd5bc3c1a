"""Checks the options, applies the shard and plans the builds once pytest has selected tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import pytest

from pytest_kernels.findings import SetupError, suggest
from pytest_kernels.plugin.collect.items import BrokenItem, CaseItem, ProgramItem, SpecItem
from pytest_kernels.plugin.collect.programs import expand_remaining
from pytest_kernels.plugin.collect.shards import keep_shard
from pytest_kernels.plugin.names import is_kernel_test
from pytest_kernels.plugin.options import typed_axes
from pytest_kernels.plugin.session.listeners import RunListeners
from pytest_kernels.plugin.session.run import Run


def finalize_collection(
    run: Run, collected: Sequence[pytest.Item], items: list[pytest.Item]
) -> None:
    broken = [item for item in collected if isinstance(item, BrokenItem)]
    # A broken spec might have any axis, so axis names are checked only if no spec is broken.
    _refuse(run, items, () if broken else _unknown_axes(run, collected))
    for item in {*broken, *run.unlisted}.difference(items):
        run.tally.notes.add(f"{item.nodeid} is broken, but was deselected; run it to see the error")
    # Whether a spec has a valid case must not depend on the shard.
    valid = set(_skip_rejected(run, [item for item in items if isinstance(item, CaseItem)]))
    if run.settings.shard and (items or run.other_shards):
        keep_shard(run, run.settings.shard, items)
    expand_remaining(run, items)
    programs = [
        item
        for item in items
        if isinstance(item, ProgramItem) and not item.get_closest_marker("skip")
    ]
    tests = list(filter(is_kernel_test, items))
    cases = [item for item in tests if isinstance(item, CaseItem)]
    run.tally.notes.update(run.features.notes())
    building: list[CaseItem | ProgramItem] = [*filter(valid.__contains__, cases), *programs]
    planned = (request for item in building for request in item.runner.plan(item.case))
    run.planned = list(dict.fromkeys(planned))
    plain_files = {item.path for item in tests if not isinstance(item, SpecItem)}
    run.needs_compiler = bool(cases or run.planned or plain_files)
    run.expected_targets = {item.case.target for item in building}
    run.expected_targets.update(map(run.target_choice.likely_of_file, plain_files))
    if run.config.getoption("collectonly"):
        return
    if run.settings.no_build and run.needs_compiler:
        try:
            run.builder.require_prebuilt()
        except SetupError as error:
            _refuse(run, items, [f"--kernel-no-build: {error}"])
    if run.settings.runs and (run.needs_compiler or programs):
        _prepare_to_run(run, items)
    if run.planned:
        run.builder.plan(run.planned)


def _prepare_to_run(run: Run, items: list[pytest.Item]) -> None:
    if run.settings.repeats and run.choice.backend == "emulator":
        _refuse(run, items, ["--kernel-time needs a GPU; on the emulator use --kernel-measure"])
        return
    try:
        run.listeners = RunListeners(run.config, run.settings.toolbox)
    except SetupError as error:
        _refuse(run, items, [f"--kernel-tools: {error}"])


def _refuse(run: Run, items: list[pytest.Item], reasons: Iterable[str]) -> None:
    run.tally.refusals.update(reasons)
    if run.tally.refusals:
        items.clear()
        # A worker sends these errors in its tally instead, and the controller raises them.
        if not hasattr(run.config, "workerinput"):
            raise pytest.UsageError(*sorted(run.tally.refusals))


def _skip_rejected(run: Run, cases: Sequence[CaseItem]) -> list[CaseItem]:
    """Skips the cases that `key` rejects, and returns the cases that will run.

    If all of a spec's selected cases are rejected, they are not skipped, so that they fail.
    """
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
    for axis in run.prefilter.axes() - run.axes:
        marks = (mark for item in collected for mark in item.iter_markers("kernel"))
        if not any(axis in mark.kwargs for mark in marks):
            yield f"-m: no spec has the axis `{axis}`{suggest(axis, run.axes)}"
