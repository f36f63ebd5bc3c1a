"""`--kernel-compare`: compares each passing test with its baseline."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pytest_kernels.findings import KernelFault, SetupError
from pytest_kernels.report import baseline
from pytest_kernels.report.baseline import Figures, setup_of
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec.metrics import METRICS


def case_name(nodeid: str, arch: str) -> str:
    """Returns the node id without the architecture, which ids include if a run has several."""
    # A program's GoogleTest case has its axes between `::`s.
    nodeid = re.sub(rf"::{re.escape(arch)}(-|::)", "::", nodeid, count=1)
    head, bracket, rest = nodeid.partition("[")
    # A generic target's name has hyphens of its own.
    others = re.sub(rf"-{re.escape(arch)}(?=-|$)", "", f"-{rest[:-1]}")
    return f"{head}[{others[1:]}]" if bracket and others else head


class Regressions:
    def __init__(self, path: Path, threshold: float) -> None:
        self._path, self._threshold = path, threshold
        self._baseline = baseline.load(path)

    def has(self, nodeid: str, environment: Mapping[str, Any]) -> bool:
        setup = setup_of(environment)
        return baseline.nearest(self._baseline, setup, case_name(nodeid, setup.arch)) is not None

    def has_any(self, nodeids: Iterable[str], arch: str) -> bool:
        """A node id that ends in `::` stands for all the GoogleTest cases of a program."""
        saved = {
            case for setup, cases in self._baseline.items() if setup.arch == arch for case in cases
        }
        saved |= {case.rpartition("::")[0] + "::" for case in saved}
        return any(case_name(nodeid, arch) in saved for nodeid in nodeids)

    def check(
        self,
        nodeid: str,
        environment: Mapping[str, Any],
        state: GpuState,
        timing: Figures,
        time_again: Callable[[], Figures],
    ) -> None:
        now = setup_of(environment)
        archs = sorted({setup.arch for setup in self._baseline})
        if archs and now.arch not in archs:
            raise SetupError(
                f"the baseline {self._path} is from another arch: {', '.join(archs)}, not"
                f" {now.arch}; run with --kernel-save to add {now.arch} to it"
            )
        case = case_name(nodeid, now.arch)
        if (then := baseline.nearest(self._baseline, now, case)) is None:
            return
        figures, caveats = self._baseline[then][case], list(baseline.differences(then, now))
        state.notes.update(caveats)
        metrics = state.measurements.metrics()
        # Release 0.1.0 saved an occupancy that ignored the unit in which LDS is allocated.
        unrounded = state.measurements.metrics(rounds_lds=False)
        if all(figures.get(name) == unrounded.get(name) for name in ("occupancy", "lds_bytes")):
            metrics = unrounded
        if then.level != now.level:
            metrics = {name: each for name, each in metrics.items() if not METRICS[name].is_counter}
        lines = []
        for name, line in baseline.worse_metrics(figures, metrics, self._threshold):
            lines += [line, *state.measurements.causes(name)]
        if bool(timing) != ("median_us" in figures) or (timing and then.device != now.device):
            state.notes.add(
                "times were not compared: both runs need --kernel-time and the same model of card"
            )
        # A slowdown counts only if a second measurement shows it too, since noise seldom lasts.
        elif baseline.slowdown(figures, timing):
            lines += filter(None, [baseline.slowdown(figures, time_again())])
        if lines:
            message = "\n".join([*dict.fromkeys(lines), *(f"  {each}" for each in caveats)])
            state.report(KernelFault("regression", message))
