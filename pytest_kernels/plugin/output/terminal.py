"""The header and the summary, which appear only in a run that has kernel tests."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_kernels.plugin.names import is_kernel_test
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.session import RUN

if TYPE_CHECKING:
    from pytest_kernels.report.tally import Tally

_KEY = "kernels"


class Terminal:
    """Prints the header and summary. Under xdist, the workers send the controller their data."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tally: Tally | None = None
        self._announced = False
        self._conclusions: list[str] = []
        self._failures: list[Any] = []
        # The node ids, without parameters, of the specs with a case that passed.
        self._passing: set[str] = set()

    def pytest_report_collectionfinish(self, items: Sequence[pytest.Item]) -> list[str]:
        is_worker = hasattr(self._config, "workerinput")
        if is_worker or RUN not in self._config.stash or not any(map(is_kernel_test, items)):
            return []
        self._announced = True
        return self._header(self._config.stash[RUN].announce())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.passed and report.when == "call" and hasattr(item, "outline"):
            report.kernel_case_passed = True
        if not self._announced and RUN in self._config.stash and is_kernel_test(item):
            self._announced = True
            report.kernel_setup = self._config.stash[RUN].announce()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and hasattr(report, "kernel_failure"):
            self._failures.append(report.kernel_failure)
        elif hasattr(report, "kernel_case_passed"):
            self._passing.add(report.nodeid.partition("[")[0])
        if self._announced or not hasattr(report, "kernel_setup"):
            return
        self._announced = True
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        for line in self._header(report.kernel_setup) if reporter else ():
            reporter.write_line(line)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # xdist calls this hook twice for an interrupted worker, so `pop` avoids a double count.
        if plain := getattr(node, "workeroutput", {}).pop(_KEY, None):
            self._merge(plain)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        result = yield
        if self._tally and self._tally.refusals:
            raise pytest.UsageError(*sorted(self._tally.refusals))
        return result

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        config = self._config
        if RUN in config.stash:
            plain = config.stash[RUN].final_tally().plain()
            if hasattr(config, "workeroutput"):
                config.workeroutput[_KEY] = plain
            else:
                self._merge(plain)
        if self._tally is None:
            return
        # An empty shard passes, because there may be more shards than instances.
        if self._tally.shard_is_empty and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        self._conclude(self._tally, session)
        depfile = config.stash[SETTINGS].depfile
        if depfile and session.exitstatus == pytest.ExitCode.OK:
            from pytest_kernels.report.depfile import write_depfile

            try:
                write_depfile(depfile, self._tally.inputs)
            except OSError as error:
                problem = f"cannot write the depfile {depfile}: {error}"
                self._conclusions.append(f"kernels: error: {problem}")
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tally:
            from pytest_kernels.report.causes import grouped
            from pytest_kernels.report.feature_hints import feature_hints
            from pytest_kernels.report.summary import summary

            causes = (*grouped(self._failures), *feature_hints(self._failures, self._passing))
            for line in (*self._conclusions, *causes, *summary(self._tally)):
                terminalreporter.write_line(line)

    def _conclude(self, tally: Tally, session: pytest.Session) -> None:
        for name, results in tally.tools.items():
            from pytest_kernels.tools.tool import tool_named

            toolbox = self._config.stash[SETTINGS].toolbox
            try:
                self._conclusions += tool_named(name).conclude(results, toolbox)
            except OSError as error:
                self._conclusions.append(f"{name}: error: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def _merge(self, plain: dict[str, Any]) -> None:
        from pytest_kernels.report.tally import Tally

        self._tally = self._tally or Tally()
        self._tally.merge(plain)

    def _header(self, setups: Sequence[str]) -> list[str]:
        quiet = self._config.get_verbosity() < 0 or self._config.getoption("no_header", False)
        return [] if quiet else [f"kernels: {setup}" for setup in setups]
