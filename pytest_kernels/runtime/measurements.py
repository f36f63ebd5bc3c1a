"""The measurements of one test, over all its launches."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from pytest_kernels.backends.protocol import Counts
from pytest_kernels.cxx.lines import source_text
from pytest_kernels.device import levels
from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Resources
from pytest_kernels.device.occupancy import occupancy
from pytest_kernels.findings import SourceLine
from pytest_kernels.spec.metrics import METRICS

_WORST_LINES = 3
# For each metric that is a fraction: the counter that lowers it, and that counter's display name.
_LOSSES = {
    "lane_utilization": ("idle_lanes", "idle lanes"),
    "coalescing": ("excess_transactions", "excess transactions"),
}


class MeasuredKernel(NamedTuple):
    entry: str
    resources: Resources
    wave_size: int
    toolchain: str


class Measurements:
    def __init__(self, target: Target) -> None:
        # Whether the emulator should collect counters. They slow it down, so they are opt-in.
        self.counts = False
        self._target = target
        # Each launched kernel, with its threads per block and its dynamic LDS bytes, in order.
        self._shapes: dict[tuple[MeasuredKernel, int, int], None] = {}
        self._lines: defaultdict[SourceLine | None, Counter[str]] = defaultdict(Counter)
        self._is_partial = False
        # The lanes, active or idle, of all the instructions that were counted.
        self._lanes = 0

    def launching(self, kernel: MeasuredKernel, threads: int, shared: int) -> None:
        self._shapes[kernel, threads, shared] = None

    def add(self, counts: Counts | None, wave_size: int) -> None:
        """Adds a launch's counters. After None, as from a failed launch, the test reports none."""
        self._is_partial |= counts is None
        for line, each in counts or ():
            self._lines[line].update(each)
            self._lanes += each["instructions"] * wave_size

    @property
    def toolchain(self) -> str | None:
        return next((kernel.toolchain for kernel, _, _ in self._shapes), None)

    @property
    def level(self) -> str | None:
        """What the counters were taken from: `ir`, `isa`, or `ir+isa` if launches differed."""
        total = sum(self._lines.values(), Counter[str]())
        in_isa = total["machine_instructions"]
        shares = {levels.IR: total["instructions"] - in_isa, levels.ISA: in_isa}
        return "+".join(name for name, count in shares.items() if count) or None

    def metrics(self, rounds_lds: bool = True) -> dict[str, float]:
        """The known metrics: each resource's worst value over all kernels, and summed counters."""
        metrics: dict[str, float] = {}
        for _, resources in self.kernels(rounds_lds):
            for name, value in resources.items():
                if name not in metrics or METRICS[name].is_worse(value, metrics[name]):
                    metrics[name] = value
        if self._lines and not self._is_partial:
            metrics |= self._counters()
        return metrics

    def kernels(self, rounds_lds: bool = True) -> Iterator[tuple[str, dict[str, float]]]:
        for kernel, threads, shared in self._shapes:
            used = kernel.resources
            lds_bytes = used.lds_bytes + shared
            target = replace(self._target, wave_size=kernel.wave_size)
            resources = {
                "vgprs": used.vgprs,
                "sgprs": used.sgprs,
                "spills": used.spills,
                "lds_bytes": lds_bytes,
                "scratch_bytes": used.private_bytes,
                "occupancy": occupancy(
                    target, threads, used.vgprs, used.sgprs, lds_bytes, rounds_lds
                ),
            }
            yield kernel.entry, {k: v for k, v in resources.items() if v is not None}

    def worst_lines(self, metric: str) -> list[tuple[SourceLine, int]]:
        count = _LOSSES.get(metric, (metric,))[0]
        lines = [(line, each[count]) for line, each in self._lines.items() if line and each[count]]
        return sorted(lines, key=lambda pair: (-pair[1], pair[0].line))[:_WORST_LINES]

    def causes(self, metric: str) -> Iterator[str]:
        """Message lines that name the source lines or the kernel responsible for a metric."""
        if METRICS[metric].is_counter:
            noun = _LOSSES.get(metric, ("", metric.replace("_", " ")))[1]
            for line, count in self.worst_lines(metric):
                yield f"  {line}  {count:,} {noun}   {source_text(line)}"
            return
        worst = self.metrics()[metric]
        entry, used = next(pair for pair in self.kernels() if pair[1].get(metric) == worst)
        yield f"  `{entry}` has {listed(used)}"

    def _counters(self) -> dict[str, float]:
        total = sum(self._lines.values(), Counter[str]())
        counters: dict[str, float] = {
            name: total[name]
            for name, metric in METRICS.items()
            if metric.is_counter and not metric.is_share
        }
        wholes = {"lane_utilization": self._lanes, "coalescing": total["transactions"]}
        for share, whole in wholes.items():
            if whole:
                counters[share] = 1 - total[_LOSSES[share][0]] / whole
        return counters


def spelt(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:.4g}"


def listed(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {spelt(value)}" for name, value in metrics.items())
