"""`memory`: reports the peak total size of any one test's buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernels.runtime.events import Allocation, Span, TestSpan
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.tool import Tool


class HighWater(Tool):
    def __init__(self) -> None:
        self._held = 0
        self._test = ""
        self._peak = 0, ""

    def begin(self, span: Span) -> None:
        if isinstance(span, TestSpan):
            self._test = span.name

    def allocate(self, buffer: Allocation) -> None:
        self._held += buffer.nbytes
        if self._held > self._peak[0]:
            self._peak = self._held, self._test

    def free(self, buffer: Allocation) -> None:
        self._held -= buffer.nbytes

    def finish(self) -> tuple[int, str]:
        return self._peak

    @staticmethod
    def conclude(results: Sequence[tuple[int, str]], toolbox: Toolbox) -> Iterator[str]:
        nbytes, test = max(results)
        yield f"memory: high-water mark {nbytes:,} bytes" + (f", in {test}" if test else "")
