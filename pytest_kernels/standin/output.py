"""Collects what a child process prints."""

from __future__ import annotations

import contextlib
import os
import select
import threading
import weakref
from collections import deque

# How much is kept of the start, and again of the end. No pipe holds more.
_KEPT_BYTES = 1 << 20


class Output:
    """Keeps the start and the end of what is written to `descriptor`, however much that is."""

    def __init__(self) -> None:
        source, self.descriptor = os.pipe()
        self._reader = _Reader(source)
        threading.Thread(target=self._reader.follow, daemon=True).start()
        weakref.finalize(self, os.close, self.descriptor)

    def take(self) -> str:
        """Returns what has been written since the last call."""
        return self._reader.take()


class _Reader:
    """The thread holds only this, so that an `Output` can be collected, which ends the thread."""

    def __init__(self, source: int) -> None:
        os.set_blocking(source, False)
        self._source, self._lock = source, threading.Lock()
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._in_tail = self._omitted = 0

    def follow(self) -> None:
        poller = select.poll()
        poller.register(self._source, select.POLLIN)
        while any(events & select.POLLIN for _, events in poller.poll()):
            with self._lock:
                self._read()
        os.close(self._source)

    def take(self) -> str:
        with self._lock:
            self._read()
            gap = f"\n[{self._omitted:,} bytes are left out]\n" if self._omitted else ""
            data = b"".join([self._head, gap.encode(), *self._tail])
            self._head, self._tail = bytearray(), deque()
            self._in_tail = self._omitted = 0
        return data.decode(errors="replace")

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._keep(os.read(self._source, _KEPT_BYTES))

    def _keep(self, piece: bytes) -> None:
        if len(self._head) < _KEPT_BYTES:
            self._head += piece
            return
        self._tail.append(piece)
        self._in_tail += len(piece)
        while self._in_tail > _KEPT_BYTES:
            dropped = len(self._tail.popleft())
            self._in_tail -= dropped
            self._omitted += dropped
