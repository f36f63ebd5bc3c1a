"""Shows the builds and launches that take long.

A terminal gets one temporary line below the other output. A log would keep every redraw, so it
gets an occasional plain line for a launch.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from pytest_kernels.device.launch import LaunchProgress

if TYPE_CHECKING:
    from pytest_kernels.build.batches import BatchProgress

# No build is shown until this long after the first one starts.
_DELAY_SECONDS = 2
_TICK_SECONDS = 0.25
# A launch's lines in a log come each time that its time has doubled, or after this long.
_LOG_SECONDS = 60
# A launch that has been silent for so long is not drawn, since its process may have died.
_SILENT_SECONDS = 2
# _GO_BELOW makes room below the cursor, saves the cursor's position and moves down. _COME_BACK
# clears the rest of the line and restores the position.
_GO_BELOW, _COME_BACK = "\x1bD\x1b[A\x1b7\x1b[B\r", "\x1b[K\x1b8"
_CLEAR_BELOW = "\x1b[J"


class _Running(NamedTuple):
    launch: LaunchProgress
    heard_at: float
    # The launch's time at which a log gets its next line.
    next_line: float


class Progress:
    """Writes to `descriptor`, in place if it `redraws`. Any thread may call its methods."""

    def __init__(self, descriptor: int, redraws: bool, label: str = "kernels") -> None:
        self._descriptor, self.redraws, self._label = descriptor, redraws, label
        self._lock = threading.RLock()
        self._batches: dict[str, tuple[str, int]] = {}
        self._launches: dict[int, _Running] = {}
        self._built = 0
        self._since = 0.0
        self._is_shown = self._needs_new_line = False
        self._closed = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def update_build(self, batch: BatchProgress) -> None:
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
                self._draw()

    def update_launch(self, process: int, launch: LaunchProgress | None) -> None:
        """`launch` is None once the launch of that process has ended."""
        with self._lock:
            known = self._launches.pop(process, None)
            if launch:
                next_line = (
                    known.next_line if known and known.launch.seconds <= launch.seconds else 0
                )
                if not self.redraws and launch.seconds >= next_line:
                    self._log(launch)
                    next_line = launch.seconds + min(launch.seconds, _LOG_SECONDS)
                self._launches[process] = _Running(launch, time.monotonic(), next_line)
            self._draw()

    def make_way(self) -> None:
        """Clears the line for other output, which may end in the middle of a line."""
        with self._lock:
            self._erase()
            self._needs_new_line = True

    def close(self) -> None:
        with self._lock:
            self._erase()
            self._closed.set()
        if self._since:
            self._ticker.join()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                self._draw()

    def _log(self, launch: LaunchProgress) -> None:
        start = "\n" if self._needs_new_line or self._is_shown else ""
        self._erase()
        self._write(f"{start}{self._line(_described(launch))}\n")
        self._needs_new_line = False

    def _draw(self) -> None:
        if not (self.redraws and (parts := [*self._launch_parts(), *self._build_parts()])):
            self._erase()
            return
        with contextlib.suppress(OSError):
            width = (os.get_terminal_size(self._descriptor).columns or 80) - 1
            self._write(f"{_GO_BELOW}{self._line('; '.join(parts))[:width]}{_COME_BACK}")
            self._is_shown = True

    def _launch_parts(self) -> list[str]:
        since = time.monotonic() - _SILENT_SECONDS
        launches = [each.launch for each in self._launches.values() if each.heard_at > since]
        if not launches:
            return []
        longest, others = max(launches, key=lambda launch: launch.seconds), len(launches) - 1
        parts = [_described(longest)]
        if others:
            parts.append(f"{others} more running")
        return parts

    def _build_parts(self) -> list[str]:
        seconds = time.monotonic() - self._since
        if not (self._batches and seconds > _DELAY_SECONDS):
            return []
        sources, sizes = zip(*self._batches.values(), strict=True)
        what = f"{sum(sizes):,} more of {', '.join(dict.fromkeys(sources))}"
        return [f"{seconds:.0f}s, {self._built:,} instances built", f"compiling {what}"]

    def _line(self, text: str) -> str:
        return "".join(filter(str.isprintable, f"{self._label}: {text}"))

    def _erase(self) -> None:
        if self._is_shown:
            self._write(_CLEAR_BELOW)
        self._is_shown = False

    def _write(self, text: str) -> None:
        # A reader that has gone must not fail the launch.
        with contextlib.suppress(OSError):
            if not self._closed.is_set():
                os.write(self._descriptor, text.encode(errors="backslashreplace"))


def _described(launch: LaunchProgress) -> str:
    """The name comes last, because a template's may be wider than the terminal."""
    stage = f" ({launch.stage})" if launch.stage else ""
    blocks = f"{launch.finished:,} of {launch.blocks:,} block{'s' * (launch.blocks > 1)}"
    return f"{launch.seconds:.0f}s, {blocks} finished{stage} in `{launch.kernel}`"
