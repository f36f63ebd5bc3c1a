"""Runs the collected tests again and again, with no report, for `pytest-kernels mutate`."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import uuid
from collections.abc import Generator, Iterator, Sequence, Set
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from pytest_kernels.cpu_share import cores
from pytest_kernels.findings import SetupError
from pytest_kernels.mutation.builder import EditingBuilder, real
from pytest_kernels.mutation.campaign import Campaign, Results, Selection
from pytest_kernels.mutation.changes import Changes
from pytest_kernels.mutation.progress import Progress
from pytest_kernels.mutation.worker import Ending, Worker
from pytest_kernels.mutation.workers import Workers
from pytest_kernels.plugin.collect.items import CaseItem, ProgramItem
from pytest_kernels.plugin.names import is_kernel_test
from pytest_kernels.plugin.options import SETTINGS
from pytest_kernels.plugin.session import RUN
from pytest_kernels.plugin.session.paths import users_python_files
from pytest_kernels.runtime.cases.kept_problems import KeptProblems


class MutationRun:
    """The plugin of the process that collects the tests."""

    def __init__(self, progress: Progress, changes: Changes | None, resumes: bool) -> None:
        self._progress, self._changes, self._resumes = progress, changes, resumes
        self.root = Path()

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        settings = config.stash[SETTINGS]
        if settings.backend != "emulator":
            raise pytest.UsageError("mutants run only on the emulator; leave --kernel-backend out")
        if settings.build_only or settings.no_build:
            raise pytest.UsageError(
                "mutants are built and run, so leave --kernel-build-only and --kernel-no-build out"
            )
        # Thousands of tests are about to fail, and nobody will read why.
        settings.shrink, settings.dump, settings.compare = False, None, None
        config.option.tbstyle = "no"
        settings.run_id = uuid.uuid4().hex

    def run(self, session: pytest.Session) -> Results:
        config, items = session.config, list(filter(is_kernel_test, session.items))
        if not items:
            raise SetupError("no kernel test is selected, so there is nothing to mutate")
        settings, self.root = config.stash[SETTINGS], real(config.rootpath)
        selection = Selection(
            tests=[item.nodeid for item in items],
            settings=[
                settings.archs,
                settings.level,
                settings.flags,
                settings.seed,
                settings.timeout,
            ],
            root=self.root,
            folder=config.stash[RUN].builddir / "mutation",
            resumes=self._resumes,
            changes=self._changes,
            unbuilt={
                test: f"`{item.runner.spec.name}` is an executable that was built elsewhere"
                for test, item in enumerate(items)
                if isinstance(item, ProgramItem) and not item.runner.spec.sources
            },
        )
        if config.getoption("basetemp"):
            # Each worker would otherwise empty that folder when it first needs it.
            config._tmp_path_factory.getbasetemp()  # type: ignore[attr-defined]
        given = config.getoption("numprocesses", None)
        count = settings.local_workers = cores() if given is None else max(given, 1)
        with Workers(count, functools.partial(_worker, items)) as workers:
            return Campaign(selection, workers, self._progress).run()


@contextlib.contextmanager
def _worker(items: Sequence[pytest.Item]) -> Iterator[Worker]:
    """Sets up a forked process."""
    # The parent collects what is printed in memory.
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    config = items[0].config
    run = config.stash[RUN]
    builder = run.new_builder(EditingBuilder)
    builder.plan(run.planned)
    tests, kept = _RepeatedTests(items, builder), KeptProblems()
    config.pluginmanager.register(tests, "kernels-repeated-tests")
    for item in items:
        if isinstance(item, CaseItem):
            item.runner.kept = kept
    with contextlib.closing(builder), run.using(builder):
        try:
            yield Worker(tests)
        finally:
            items[0].session._setupstate.teardown_exact(None)


class _RepeatedTests:
    def __init__(self, items: Sequence[pytest.Item], builder: EditingBuilder) -> None:
        self._items, self.builder = items, builder
        self.names: Sequence[str] = [item.nodeid for item in items]
        self._errors: list[BaseException] = []
        self._modules = 0

    def run(self, test: int) -> Ending:
        item: Any = self._items[test]
        # The next test is not known yet. So a test tears down only its own fixtures, and the next
        # one those of the class and the module, if it belongs to others.
        item.session._setupstate.teardown_exact(item)
        self._errors = []
        reports = runtestprotocol(item, log=False, nextitem=item.parent)
        item._report_sections.clear()
        # pytest keeps a test's instance of its class.
        if item.__dict__.pop("_instance", None) is not None:
            item._obj = None
        if self._errors:
            return Ending(False, self._errors[0])
        return Ending(all(each.passed and not hasattr(each, "wasxfail") for each in reports))

    def imported(self) -> Set[str]:
        if self._modules == len(sys.modules):
            return set()
        self._modules = len(sys.modules)
        return users_python_files(self._items[0].config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed:
            error = call.excinfo.value if call.excinfo else AssertionError(report.longreprtext)
            self._errors.append(error)
        return report
