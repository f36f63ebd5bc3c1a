"""Reruns a failing case at smaller sizes, for `--kernel-shrink` and for each explored case."""

from __future__ import annotations

import textwrap
import time
from collections import defaultdict
from collections.abc import Generator, Iterator

import pytest

from pytest_kernels.findings import KernelFault
from pytest_kernels.plugin.collect.items import CaseItem
from pytest_kernels.plugin.failures.presentation import add_footnote, rerun_command
from pytest_kernels.plugin.session import RUN
from pytest_kernels.runtime.cases.explorer import Explorer
from pytest_kernels.runtime.cases.shrink import ListedSizes, Reductions, Shrinker, Shrunk
from pytest_kernels.spec.exploration import HARD_INPUTS, INPUT_SEED, ORDINARY, as_example
from pytest_kernels.spec.space import Case

# These kinds of finding apply to the case's own sizes, so a smaller case cannot reproduce them.
_NOT_SHRUNK = ("budget", "regression")
_MOST_SECONDS = 60
# One bug can fail many explored cases, so without `--kernel-shrink`, an instance's share this time.
_SHARED_SECONDS = 20


class Shrinking:
    def __init__(self) -> None:
        self._spent: defaultdict[Explorer, float] = defaultdict(float)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            return (yield)
        except KernelFault as fault:
            if isinstance(item, CaseItem) and fault.kind not in _NOT_SHRUNK:
                if item.explorer:
                    add_footnote(item, "\n".join(self._explored(item, item.explorer, fault)))
                elif item.config.stash[RUN].settings.shrink:
                    add_footnote(item, "\n".join(_listed(item, fault)))
            raise

    def _explored(self, item: CaseItem, explorer: Explorer, fault: KernelFault) -> Iterator[str]:
        is_asked, start = item.config.stash[RUN].settings.shrink, time.monotonic()
        seconds = _MOST_SECONDS if is_asked else _SHARED_SECONDS - self._spent[explorer]
        shrunk = _shrink(item, fault, explorer, seconds)
        self._spent[explorer] += time.monotonic() - start
        if shrunk.case is not item.case:
            yield from _describe(item.case, shrunk)
        elif not shrunk.is_finished:
            yield "shrink: time ran out; rerun this case alone to shrink it"
        example = as_example(_example(shrunk.case), item.outline.space.labels)
        if item.runner.spec.kernel.examples is None:
            yield f"to keep this case, paste into the spec:\n  examples=[{example}],"
        else:
            yield f"to keep this case, paste into the spec's list of `examples`:\n  {example},"


def _listed(item: CaseItem, fault: KernelFault) -> Iterator[str]:
    case = item.case
    sizes = ListedSizes(item.runner, item.outline, case, item.config.stash[RUN].settings.overrides)
    shrunk = _shrink(item, fault, sizes, _MOST_SECONDS)
    if shrunk.case is case:
        yield f"shrink: found no smaller sizes that fail in this way{_limit(shrunk)}"
        return
    yield from _describe(case, shrunk)
    if INPUT_SEED in case.axes:
        # `--kernel-set` cannot reach an entry of `examples`.
        yield f"  as an example: {as_example(_example(shrunk.case), item.outline.space.labels)}"
        return
    name = item.name.removesuffix(f"{case.id}]") + f"{shrunk.case.id}]"
    sets = [f"--kernel-set={a}={value}" for a, (value,) in sizes.overrides(shrunk.case).items()]
    yield f"  run it: {rerun_command(item, name, sets)}"


def _shrink(item: CaseItem, fault: KernelFault, reductions: Reductions, seconds: float) -> Shrunk:
    item.release()
    device = item.config.stash[RUN].device(item.case.target)
    return Shrinker(item.runner, device, reductions, seconds).shrink(item.case, fault)


def _describe(case: Case, shrunk: Shrunk) -> Iterator[str]:
    then, now = case.axes, shrunk.case.axes
    changed = [a for a in case.listed if a in now and now[a] is not then[a] and now[a] != then[a]]
    changes = [f"{axis}={now[axis]}" for axis in changed]
    if shrunk.case.hard_inputs != case.hard_inputs:
        changes.append("ordinary inputs")
    yield f"shrunk to {', '.join(changes) or 'a simpler case'}{_limit(shrunk)}:"
    yield textwrap.indent(str(shrunk.fault), "  ")


def _limit(shrunk: Shrunk) -> str:
    return "" if shrunk.is_finished else ", before time ran out"


def _example(case: Case) -> dict[str, object]:
    """The axes that give this case and its inputs, under any `--kernel-seed`."""
    axes = {axis: case.axes[axis] for axis in case.listed if axis != HARD_INPUTS}
    if case.hard_inputs[0] != ORDINARY:
        axes[HARD_INPUTS] = case.hard_inputs[0]
    return axes | {INPUT_SEED: case.axes[INPUT_SEED]}
