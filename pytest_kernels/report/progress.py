"""A temporary line below pytest's own output that shows what is being compiled."""

from __future__ import annotations

import os
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_kernels.build.batches import BatchProgress

# No progress is shown until this long after the first build starts.
_DELAY_SECONDS = 2
_TICK_SECONDS = 0.25
# _GO_BELOW makes room below the cursor, saves the cursor's position and moves down. _COME_BACK
# clears the rest of the line and restores the position.
_GO_BELOW, _COME_BACK = "\x1bD\x1b[A\x1b7\x1b[B\r", "\x1b[K\x1b8"
_CLEAR_BELOW = "\x1b[J"


class Progress:
    """Draws the progress line. Its methods may be called from any thread."""

    def __init__(self) -> None:
        # Keep a copy of stdout, because pytest redirects descriptor 1 while a test runs.
        self._terminal = os.dup(1)
        self._lock = threading.Lock()
        self._batches: dict[str, tuple[str, int]] = {}
        self._built = 0
        self._since = 0.0
        self._is_shown = False
        self._closed = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def update(self, batch: BatchProgress) -> None:
        name, source, instances, finished = batch
        with self._lock:
            if not self._since:
                self._since = time.monotonic()
                self._ticker.start()
            if finished:
                self._built += self._batches.pop(name, ("", 0))[1]
            else:
                self._batches[name] = source, instances
        if not self._batches:
            self.erase()

    def erase(self) -> None:
        """Clears the line. The next tick redraws it if a batch is still compiling."""
        with self._lock:
            if self._is_shown:
                os.write(self._terminal, _CLEAR_BELOW.encode())
            self._is_shown = False

    def close(self) -> None:
        self._closed.set()
        if self._since:
            self._ticker.join()
        self.erase()
        os.close(self._terminal)

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                seconds = time.monotonic() - self._since
                if self._batches and seconds > _DELAY_SECONDS:
                    self._draw(seconds)

    def _draw(self, seconds: float) -> None:
        sources, sizes = zip(*self._batches.values(), strict=True)
        what = f"{sum(sizes):,} more of {', '.join(dict.fromkeys(sources))}"
        line = f"kernels: {seconds:.0f}s, {self._built:,} instances built; compiling {what}"
        width = (os.get_terminal_size(self._terminal).columns or 80) - 1
        printable = "".join(filter(str.isprintable, line))[:width]
        os.write(self._terminal, f"{_GO_BELOW}{printable}{_COME_BACK}".encode())
        self._is_shown = True
