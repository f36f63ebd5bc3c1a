"""`logger`: prints a line per event. It uses the summary, as xdist discards workers' output."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernels.runtime.events import Allocation, Copy, Fence, KernelLaunch, Span
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.tool import Tool


class Logger(Tool):
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 1

    def begin(self, span: Span) -> None:
        if isinstance(span, Copy):
            where = "device" if span.to_device else "host"
            self._log(f"copy {span.name} to the {where}, {span.nbytes} bytes")
        elif isinstance(span, KernelLaunch):
            shared = f", shared {span.shared}" if span.shared else ""
            self._log(f"launch {span.name}, grid {span.grid}, block {span.block}{shared}")
        else:
            self._log("fence" if isinstance(span, Fence) else f"{span.kind} {span.name}")
        self._depth += 1

    def end(self, span: Span) -> None:
        self._depth -= 1

    def allocate(self, buffer: Allocation) -> None:
        self._log(f"allocate {buffer.name}, {buffer.nbytes} bytes")

    def free(self, buffer: Allocation) -> None:
        self._log(f"free {buffer.name}")

    def finish(self) -> list[str]:
        return self._lines

    @staticmethod
    def conclude(results: Sequence[list[str]], toolbox: Toolbox) -> Iterator[str]:
        yield "logger:"
        for lines in results:
            yield from lines

    def _log(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)
