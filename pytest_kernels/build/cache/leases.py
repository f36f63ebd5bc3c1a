"""Leases, which make it safe to prune a build directory while runs use it.

Each run holds a lock on a file that is named after its start time, and updates the time of each
record that it uses. A record that is older than the oldest of these files is therefore not in use.
"""

from __future__ import annotations

import contextlib
import os
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from pytest_kernels.build.cache.layout import own_entries
from pytest_kernels.build.cache.store import Store


def gate(store: Store) -> BaseFileLock:
    """The lock that is held briefly to start a run, to mark a record as used, or to remove one."""
    return store.lock("gate")


def now(store: Store) -> int:
    """The time in nanoseconds by the file system's clock, which also dates the records."""
    runs = store.made("runs")
    os.utime(runs)
    return runs.stat().st_mtime_ns


class Lease:
    """Keeps the records that a process uses from being pruned. A read-only store has no lease."""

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
        """Protects the record until the lease ends, and returns whether it still exists."""
        if self._release:
            with contextlib.suppress(OSError), gate(self._store):
                os.utime(record)
        return record.is_dir()


def _release(lock: BaseFileLock) -> None:
    with contextlib.suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()


def live_runs(store: Store) -> list[int]:
    """Returns the start time of each live run, and deletes the files of runs that have died.

    The caller must hold the gate.
    """
    starts = []
    for path in own_entries(store.root, "runs"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            starts.append(int(path.name.partition("-")[0]))
    return starts
