"""`timer`: reports the count, total time, mean time and share of each kernel and region."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_kernels.runtime.events import KernelLaunch, Region, Span
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.tool import Tool

_ON_GPU = "kernels, timed by GPU events"
_EMULATED = "kernels, in the emulator; this is CPU time, and does not predict time on a GPU"
_REGIONS = "regions, timed by the host's clock"

# Maps a table's heading and a kernel's or region's name to its count and total seconds.
Totals = dict[tuple[str, str], tuple[int, float]]


class Timer(Tool):
    def __init__(self) -> None:
        self._starts: list[float] = []
        self._totals: Totals = {}

    def begin(self, span: Span) -> None:
        self._starts.append(time.perf_counter())

    def end(self, span: Span) -> None:
        seconds = time.perf_counter() - self._starts.pop()
        if isinstance(span, Region):
            _add(self._totals, (_REGIONS, span.name), 1, seconds)
        elif isinstance(span, KernelLaunch):
            if span.backend == "emulator":
                _add(self._totals, (_EMULATED, span.name), 1, seconds)
            elif span.gpu_seconds is not None:
                _add(self._totals, (_ON_GPU, span.name), 1, span.gpu_seconds)

    def finish(self) -> Totals:
        return self._totals

    @staticmethod
    def conclude(results: Sequence[Totals], toolbox: Toolbox) -> Iterator[str]:
        merged: Totals = {}
        for totals in results:
            for key, (count, seconds) in totals.items():
                _add(merged, key, count, seconds)
        tables = defaultdict(list)
        for (clock, name), (count, seconds) in merged.items():
            tables[clock].append((seconds, count, name))
        for clock, rows in sorted(tables.items()):
            whole = sum(seconds for seconds, _, _ in rows) or 1
            yield f"timer: {clock}"
            yield f"{'count':>9} {'total ms':>12} {'mean ms':>12} {'share':>7}"
            for seconds, count, name in sorted(rows, reverse=True):
                total, share = seconds * 1e3, seconds / whole
                yield f"{count:>9} {total:>12.3f} {total / count:>12.3f} {share:>7.1%}  {name}"


def _add(totals: Totals, key: tuple[str, str], count: int, seconds: float) -> None:
    known = totals.get(key, (0, 0.0))
    totals[key] = known[0] + count, known[1] + seconds
