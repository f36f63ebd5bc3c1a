"""Shows how far each step of a mutation run has got."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeVar

T = TypeVar("T")

# The least time between two lines. A terminal redraws its line, whereas a log keeps each one.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 30


class Progress:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._redraws = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._started = self._shown = time.monotonic()
        self.remark = ""

    def of(self, what: str, total: int, results: Iterable[T]) -> Iterator[T]:
        interval = _TERMINAL_SECONDS if self._redraws else _LOG_SECONDS
        if total and self._redraws:
            self._show(f"{what}: 0/{total:,}", False)
        for done, result in enumerate(results, 1):
            yield result
            if done == total or time.monotonic() - self._shown > interval:
                self._show(f"{what}: {done:,}/{total:,}", done == total)

    def _show(self, text: str, is_last: bool) -> None:
        self._shown = time.monotonic()
        line = ", ".join(
            filter(None, [f"[{self._shown - self._started:3.0f}s] {text}", self.remark])
        )
        end = "\n" if is_last or not self._redraws else ""
        self._stream.write(f"\r{line}\x1b[K{end}" if self._redraws else line + end)
        self._stream.flush()
