"""`--kernel-cov`: gathers the coverage of every process in the controller, and reports it."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_kernels.coverage.data import Coverage
from pytest_kernels.coverage.options import CoverageOptions
from pytest_kernels.findings import SetupError
from pytest_kernels.plugin.session import RUN
from pytest_kernels.report.coverage import conclude, require_destinations

_KEY = "kernel_coverage"
_FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class CoverageReporter:
    def __init__(self, config: pytest.Config, options: CoverageOptions) -> None:
        self._options, self._coverage = options, Coverage()
        self._lines: list[str] = []
        try:
            if not hasattr(config, "workerinput"):
                require_destinations(options)
        except (OSError, SetupError) as error:
            raise pytest.UsageError(f"--kernel-cov: {error}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if stored := getattr(node, "workeroutput", {}).pop(_KEY, None):
            self._coverage.merge(Coverage.from_json(stored, self._options.root, "a worker's data"))
        elif error:
            self._coverage.notes.add("a worker crashed, so the coverage of its tests is lost")

    # This comes after the hook that lets an empty shard pass.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = session.config
        if RUN in config.stash and (recorder := config.stash[RUN].coverage):
            self._coverage.merge(recorder.coverage())
        if hasattr(config, "workeroutput"):
            config.workeroutput[_KEY] = self._coverage.to_json(self._options.root)
        elif session.exitstatus in _FINISHED and not config.getoption("collectonly"):
            conclusion = conclude(self._coverage, self._options)
            self._lines = conclusion.lines
            if conclusion.has_failed and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(line, red=line.startswith("kernels: error"))
