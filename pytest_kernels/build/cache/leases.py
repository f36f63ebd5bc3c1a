"""What lets a build directory be pruned while runs use it.

A run holds a locked file that is named for when it began, and sets the time of each record that it
takes. So no live run has a record that is older than the oldest of these files.
"""

from __future__ import annotations

import contextlib
import os
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pytest_kernels.build.cache.store import Store


def gate(store: Store) -> BaseFileLock:
    """Held for a moment to begin a run, to take a record, or to remove one."""
    return store.lock("gate")


def now(store: Store) -> int:
    """In nanoseconds, by the file system's clock, which is the one that dates the records."""
    runs = store.made("runs")
    os.utime(runs)
    return runs.stat().st_mtime_ns


class Lease:
    """One process's use of a store. It does nothing in a read-only one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._release: Callable[[], object] | None = None
        with contextlib.suppress(OSError), gate(store):
            name = f"{now(store)}-{uuid.uuid4().hex}"
            lock = FileLock(store.made("runs") / name, thread_local=False)
            lock.acquire()
            self._release = weakref.finalize(self, _release, lock)

    def end(self) -> None:
        if self._release:
            self._release()

    def take(self, record: Path) -> bool:
        """Whether the record is still there. If so, it stays until the lease ends."""
        if self._release:
            with contextlib.suppress(OSError), gate(self._store):
                os.utime(record)
        return record.is_dir()


def _release(lock: BaseFileLock) -> None:
    with contextlib.suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()


def live_runs(store: Store) -> list[int]:
    """When each began. The caller holds the gate. Dead ones are forgotten."""
    starts = []
    for path in store.made("runs").glob("[0-9]*-*"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            starts.append(int(path.name.partition("-")[0]))
    return starts
