"""`--kernel-build-only`. A test whose instances compile is reported as built, never as passed."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from pytest_kernels.findings import BuildError, NotEmulated, SetupError, SpecError
from pytest_kernels.plugin.collect.items import BrokenItem, CaseItem, ProgramItem, builds_something
from pytest_kernels.plugin.session import RUN

_REASON = "built, and not run"
_KERNEL_FAILURES = (AssertionError, NotEmulated)


def is_built(report: Any) -> bool:
    return isinstance(report.longrepr, tuple) and report.longrepr[-1].endswith(_REASON)


class BuildOnly:
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        config.hook.pytest_deselected(items=[i for i in items if not builds_something(i)])
        items[:] = filter(builds_something, items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except (BuildError, SetupError, SpecError):
            raise
        except (Exception, pytest.fail.Exception) as error:
            is_spec = isinstance(item, BrokenItem | CaseItem | ProgramItem)
            if is_spec and not isinstance(error, _KERNEL_FAILURES):
                raise
            # The test stopped early, so any kernels that it names later were not built.
            item.config.stash[RUN].tally.cut_short.add(item.nodeid)
        pytest.skip(_REASON)

    def pytest_report_teststatus(self, report: Any) -> Any:
        return ("built", "b", ("BUILT", {"green": True})) if is_built(report) else None
