"""A lock that gives one process exclusive use of a card while it times launches."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator

from pytest_kernels.backends.gpu.card_slots import open_shared
from pytest_kernels.backends.gpu.driver import Card


class TimingLock:
    def __init__(self, card: Card) -> None:
        self._use = open_shared(f"use-{card.identity}")
        # flock is not fair, so busy workers could starve a process that wants exclusive use. That
        # process holds this second lock while it waits, which stops others from taking the first.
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
