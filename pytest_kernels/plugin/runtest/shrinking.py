"""`--kernel-shrink`: reruns a failing case at smaller sizes, and reports the smallest failure."""

from __future__ import annotations

import textwrap
from collections.abc import Generator, Iterator

import pytest

from pytest_kernels.findings import KernelFault
from pytest_kernels.plugin.collect.items import CaseItem
from pytest_kernels.plugin.failures.presentation import add_footnote, rerun_command
from pytest_kernels.plugin.session import RUN
from pytest_kernels.runtime.cases.shrink import Shrinker

# These kinds of finding apply to the case's own sizes, so a smaller case cannot reproduce them.
_NOT_SHRUNK = ("budget", "regression")


class Shrinking:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        except KernelFault as fault:
            if isinstance(item, CaseItem) and fault.kind not in _NOT_SHRUNK:
                add_footnote(item, "\n".join(_shrink(item, fault)))
            raise


def _shrink(item: CaseItem, fault: KernelFault) -> Iterator[str]:
    run, case = item.config.stash[RUN], item.case
    item.release()
    shrinker = Shrinker(item.runner, item.outline, run.device(case.target), run.settings.overrides)
    shrunk = shrinker.shrink(case, fault)
    limit = "" if shrunk.is_finished else ", before time ran out"
    if shrunk.case is case:
        yield f"shrink: found no smaller sizes that fail in this way{limit}"
        return
    now = shrunk.case.axes
    sizes = (f"{axis}={now[axis]}" for axis in case.listed if now[axis] != case.axes[axis])
    yield f"shrunk to {', '.join(sizes)}{limit}:"
    yield textwrap.indent(str(shrunk.fault), "  ")
    name = item.name.removesuffix(f"{case.id}]") + f"{shrunk.case.id}]"
    sets = [f"--kernel-set={axis}={value}" for axis, (value,) in shrunk.overrides.items()]
    yield f"  run it: {rerun_command(item, name, sets)}"
