"""Gathers every test's record in the controller, and writes the reports and the baseline."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.findings import SetupError
from pytest_kernels.plugin.names import VALUES_PASSED
from pytest_kernels.plugin.options import Settings
from pytest_kernels.plugin.runtest.build_only import is_built
from pytest_kernels.plugin.runtest.regressions import Regressions, case_name
from pytest_kernels.report import baseline
from pytest_kernels.report.document import document, table
from pytest_kernels.report.output_files import PAGE, REPORT, write_whole
from pytest_kernels.report.words import count

_BLANK: dict[str, Any] = {
    **dict.fromkeys(("spec", "tier", "key", "environment", "reason")),
    **{"axes": {}, "findings": [], "waived": [], "outputs": [], "measurements": {}, "order": -1},
}


class Reporter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Records are keyed by node id and worker, since `--dist=each` runs a test on every worker.
        self._records: dict[tuple[str, object], dict[str, Any]] = {}
        self._lines: list[str] = []
        self._failed = False
        self._other_shard_compares = False
        try:
            compared = settings.compare
            self._regressions = compared and Regressions(compared, settings.threshold)
            # Report a damaged baseline now, rather than after all the tests have run.
            if settings.save:
                baseline.load_to_update(settings.save)
        except SetupError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        facts = getattr(report, "kernel_record", None)
        if report.when not in ("setup", "call", "teardown"):  # xdist reports a crashed worker
            crash = {"kind": "crash", "message": str(report.longrepr), "lines": []}
            facts = {"spec": report.nodeid.partition("[")[0], "findings": [crash]}
        if facts is None:
            return
        self._other_shard_compares |= getattr(report, "kernel_other_shard_compares", False)
        key = report.nodeid, getattr(report, "worker_id", None)
        if report.when == "teardown" and (known := self._records.get(key)):
            known |= {"verdict": "error", "findings": known["findings"] + facts.get("findings", [])}
            return
        verdict, reason = _verdict(report)
        own = {"verdict": verdict, "reason": reason, "duration": report.duration}
        self._records[key] = {"nodeid": report.nodeid, **_BLANK, **facts, **own}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        settings = self._settings
        # A usage error or --collect-only must not replace the last report with an empty one.
        if session.config.getoption("collectonly") or (
            session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._records
        ):
            return
        report = document(self._records.values())
        if settings.measure and (lines := list(table(report["cases"]))):
            self._lines += ["kernels: measurements", *lines]
        self._lines += self._comparison(session.config)
        self._write(settings.json, "report", lambda path: _write_json(path, report))
        self._write(settings.html, "page", lambda path: _write_html(path, report))
        self._write(settings.save, "baseline", self._save)
        if self._failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(line)

    def _comparison(self, config: pytest.Config) -> Iterator[str]:
        measured = [each for each in self._records.values() if each["measurements"]]
        if not (self._regressions and measured):
            return
        known = sum(self._regressions.has(each["nodeid"], each["environment"]) for each in measured)
        new = f"; {len(measured) - known:,} not in it" if known < len(measured) else ""
        yield f"kernels: {count(known, 'case')} in the baseline {self._settings.compare}{new}"
        # A run that saves, and that did not ask to compare, is how new cases enter the baseline.
        is_adding = self._settings.save and not config.getoption("kernel_compare")
        if not (known or is_adding or self._other_shard_compares):
            self._failed = True
            yield (
                "kernels: error: nothing was compared, because the baseline has none of these"
                " cases; add them with --kernel-save, or use the rootdir that it was saved under"
            )

    def _save(self, path: Path) -> None:
        measured: baseline.Baseline = {}
        for each in self._records.values():
            is_right = each["verdict"] == "passed" or (
                each["verdict"] == "skipped" and each["reason"].startswith(VALUES_PASSED)
            )
            if is_right and each["measurements"]:
                setup = baseline.setup_of(each["environment"])
                case = case_name(each["nodeid"], setup.arch)
                measured.setdefault(setup, {})[case] = baseline.figures_of(each["measurements"])
        baseline.save(path, measured)

    def _write(self, path: Path | None, what: str, write: Callable[[Path], None]) -> None:
        if path is None:
            return
        try:
            write(path)
            self._lines.append(f"kernels: wrote the {what} {path}")
        except (OSError, SetupError) as error:
            self._failed = True
            self._lines.append(f"kernels: error: cannot write the {what} {path}: {error}")


def _verdict(report: pytest.TestReport) -> tuple[str, str | None]:
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed", report.wasxfail
    if is_built(report):
        return "built", None
    if isinstance(report.longrepr, tuple) and report.skipped:
        return "skipped", report.longrepr[-1].removeprefix("Skipped: ")
    return "error" if report.when in ("setup", "teardown") else report.outcome, None


def _write_json(path: Path, report: dict[str, Any]) -> None:
    write_whole(path, f"{json.dumps(report, indent=1, allow_nan=False)}\n".encode(), REPORT)


def _write_html(path: Path, report: dict[str, Any]) -> None:
    from pytest_kernels.report.html import page

    write_whole(path, page(report).encode(), PAGE)
