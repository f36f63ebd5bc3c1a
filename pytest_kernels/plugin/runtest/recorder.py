"""Measures each kernel test, and attaches the results to its report for the controller."""

from __future__ import annotations

import functools
import json
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from pytest_kernels.check.mismatch import Comparison, watching
from pytest_kernels.plugin.collect.items import CaseItem, ProgramItem
from pytest_kernels.plugin.failures.presentation import add_footnote
from pytest_kernels.plugin.names import axes_of, function_of, is_kernel_test, tier_of
from pytest_kernels.plugin.runtest.regressions import Regressions
from pytest_kernels.plugin.session.run import Run
from pytest_kernels.report import document, record
from pytest_kernels.report.dump import dump
from pytest_kernels.runtime.state import GpuState

_MOST_OUTPUTS = 100
_NOT_FINDINGS = (pytest.skip.Exception, pytest.xfail.Exception)


class Recorder:
    def __init__(self, run: Run) -> None:
        self._run = run
        # The results of the test that has just run, kept until its report is made.
        self._facts: dict[str, Any] = {}
        self._order: dict[pytest.Item, int] = {}

    @functools.cached_property
    def _regressions(self) -> Regressions | None:
        settings = self._run.settings
        return Regressions(settings.compare, settings.threshold) if settings.compare else None

    @functools.cached_property
    def _other_shard_compares(self) -> bool:
        """Whether the baseline has a case of another shard. This one may then have none."""
        run, saved = self._run, self._regressions
        nodeids = [item.nodeid for item in run.other_shards]
        nodeids += [item.prefix_id for item in run.other_shards if isinstance(item, ProgramItem)]
        targets = {
            *run.targets,
            *map(run.target_choice.likely_of_file, {i.path for i in run.other_shards}),
        }
        targets |= {
            i.case.target for i in run.other_shards if isinstance(i, CaseItem | ProgramItem)
        }
        return bool(saved and any(saved.has_any(nodeids, each.arch) for each in targets))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not is_kernel_test(item) or not self._run.settings.runs:
            return (yield)
        # Keep only the latest comparisons: a test may compare in a loop, and may reuse its arrays.
        comparisons: list[Comparison] = []
        outputs: deque[dict[str, Any]] = deque(maxlen=_MOST_OUTPUTS)
        timing: dict[str, float] = {}

        def watch(compared: Sequence[Comparison]) -> None:
            comparisons[:] = compared
            outputs.extend(map(record.output, compared))

        try:
            with watching(watch):
                yield
            if (state := self._run.current) and state.measurements.toolchain:
                self._time_and_compare(item, state, timing)
        except AssertionError:
            if (folder := self._run.settings.dump) and (state := self._run.current):
                add_footnote(item, dump(folder, item.nodeid, state, comparisons))
            raise
        finally:
            self._facts = self._measured(list(outputs), timing)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        error = call.excinfo.value if call.excinfo else None
        report = yield
        if is_kernel_test(item) and (call.when == "call" or error):
            facts = self._identity(item) | (self._facts if call.when == "call" else {})
            self._facts = {}
            if error and not isinstance(error, _NOT_FINDINGS):
                facts["findings"] = [record.finding(error)]
            # A round trip through JSON leaves only the basic types that xdist can send.
            report.kernel_record = json.loads(json.dumps(facts)) | {"order": self._position(item)}
            if self._run.other_shards:
                report.kernel_other_shard_compares = self._other_shard_compares
            if self._run.settings.junit:
                item.user_properties.extend(record.properties(facts))
        return report

    def _time_and_compare(
        self, item: pytest.Item, state: GpuState, timing: dict[str, float]
    ) -> None:
        def take_time() -> dict[str, float]:
            repeats = self._run.settings.repeats
            if repeats and state.device.backend.name == "emulator":
                state.notes.add("CUDA sources were not timed, because they ran on the emulator")
            elif repeats:
                from pytest_kernels.runtime.timing import time_on_gpu

                timing.update(time_on_gpu(state, repeats))
            return timing

        take_time()
        if self._regressions:
            environment = self._environment(state)
            self._regressions.check(item.nodeid, environment, state, timing, take_time)

    def _measured(self, outputs: list[dict[str, Any]], timing: dict[str, float]) -> dict[str, Any]:
        if (state := self._run.current) is None:
            return {}
        measurements = record.measurements(state.measurements) | (
            {"time": timing} if timing else {}
        )
        return {
            "environment": self._environment(state),
            "outputs": outputs,
            "measurements": measurements,
            "waived": sorted(map(str, state.waived)),
        }

    def _environment(self, state: GpuState) -> dict[str, Any]:
        choice, target = self._run.choice.serving(state.target), state.target
        card = next((card for card in choice.cards if card.target == target), None)
        return {
            **self._host,
            "backend": choice.backend,
            "arch": target.arch,
            "toolchain": state.measurements.toolchain,
            "device": card.name if card else "emulator",
            "driver": card.driver if card else None,
            "level": state.measurements.level,
            "seed": self._run.settings.seed,
        }

    @functools.cached_property
    def _host(self) -> dict[str, str]:
        return document.host()

    def _identity(self, item: pytest.Item) -> dict[str, Any]:
        key = item.case.key if isinstance(item, CaseItem) else None
        return {
            "spec": "::".join([item.nodeid.partition("::")[0], *function_of(item)]),
            "tier": tier_of(item),
            "axes": axes_of(item),
            "key": key and {"identifier": key.encode_identifier(), **json.loads(key.to_json())},
        }

    def _position(self, item: pytest.Item) -> int:
        if not self._order:
            self._order = {each: place for place, each in enumerate(item.session.items)}
        return self._order.get(item, 0)
