"""Keeping a card to one process while it takes times, and sharing it otherwise."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator

from pytest_kernels.backends.gpu.card_slots import open_shared
from pytest_kernels.backends.gpu.driver import Card


class TimingLock:
    def __init__(self, card: Card) -> None:
        self._use = open_shared(f"use-{card.identity}")
        # flock favours no one, so busy workers would keep a timer out for ever. It waits in the
        # gate, and so keeps them from coming back.
        self._gate = open_shared(f"gate-{card.identity}")

    @contextlib.contextmanager
    def take(self, exclusive: bool = False) -> Iterator[None]:
        fcntl.flock(self._gate, fcntl.LOCK_EX)
        try:
            fcntl.flock(self._use, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        finally:
            fcntl.flock(self._gate, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._use, fcntl.LOCK_UN)

    def close(self) -> None:
        self._use.close()
        self._gate.close()
