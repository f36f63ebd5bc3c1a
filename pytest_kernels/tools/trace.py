"""`trace`: a timeline in Chrome's trace format, which Perfetto opens too."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_kernels.report.output_files import TRACE, write_whole
from pytest_kernels.runtime.events import Allocation, Copy, KernelLaunch, Span
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.tool import Tool

Events = list[dict[str, Any]]


class Trace(Tool):
    def __init__(self) -> None:
        self._events: Events = []
        self._held = 0
        # Offset the monotonic clock to wall time, so that all workers share one timeline.
        self._epoch_ns = time.time_ns() - time.perf_counter_ns()

    def begin(self, span: Span) -> None:
        self._add("B", span.name, cat=_category(span))

    def end(self, span: Span) -> None:
        self._add("E", span.name, cat=_category(span), args=_details(span))

    def allocate(self, buffer: Allocation) -> None:
        self._hold(buffer.nbytes)

    def free(self, buffer: Allocation) -> None:
        self._hold(-buffer.nbytes)

    def finish(self) -> Events:
        return self._events

    @staticmethod
    def conclude(results: Sequence[Events], toolbox: Toolbox) -> Iterator[str]:
        start = min((events[0]["ts"] for events in results if events), default=0)
        merged = []
        for pid, events in enumerate(results, 1):
            place = {"pid": pid, "tid": 1}
            name = {"name": f"worker {pid}, by the host's clock"}
            merged.append({"ph": "M", "name": "process_name", "args": name, **place})
            merged += [{**event, **place, "ts": (event["ts"] - start) / 1000} for event in events]
        write_whole(toolbox.trace, json.dumps({"traceEvents": merged}).encode(), TRACE)
        yield f"trace: {toolbox.trace}"

    def _hold(self, nbytes: int) -> None:
        self._held += nbytes
        self._add("C", "buffers", args={"bytes": self._held})

    def _add(self, phase: str, name: str, **more: object) -> None:
        now = self._epoch_ns + time.perf_counter_ns()
        self._events.append({"ph": phase, "name": name, "ts": now, **more})


def _category(span: Span) -> str:
    is_emulated = isinstance(span, KernelLaunch) and span.backend == "emulator"
    return "emulated launch" if is_emulated else span.kind


def _details(span: Span) -> dict[str, object]:
    if isinstance(span, Copy):
        return {"bytes": span.nbytes, "to": "device" if span.to_device else "host"}
    if isinstance(span, KernelLaunch):
        timed = {} if span.gpu_seconds is None else {"gpu_us": span.gpu_seconds * 1e6}
        return {"grid": span.grid, "block": span.block, "arch": span.arch, **timed}
    return {}
