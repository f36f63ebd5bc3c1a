"""Lists the records in a build directory, and removes the least recently used."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.build.cache import leases
from pytest_kernels.build.cache.layout import is_digest, own_entries
from pytest_kernels.build.cache.store import Store


@dataclass(frozen=True)
class Entry:
    """A record's directory, its size in bytes, and when it was last used."""

    directory: Path
    size: int
    used_ns: int


@dataclass(frozen=True)
class Pruned:
    removed: int
    freed: int
    # The number of records that were due for removal, but that a live run may be using.
    in_use: int


def size_of(directory: Path) -> int:
    total = 0
    for folder, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(folder, name).lstat().st_size
    return total


def entries(store: Store) -> list[Entry]:
    """Lists the records, the most recently used first."""
    found = []
    for directory in own_entries(store.root, "records"):
        with contextlib.suppress(FileNotFoundError):
            found.append(Entry(directory, size_of(directory), directory.stat().st_mtime_ns))
    return sorted(found, key=lambda entry: -entry.used_ns)


def prune(store: Store, max_age: float | None, max_size: int | None) -> Pruned:
    """Keeps the most recently used records that fit `max_size`, up to `max_age` seconds old."""
    with leases.gate(store):
        began = leases.now(store)
        safe_before = min(leases.live_runs(store), default=began + 1)
    removed = freed = in_use = total = 0
    for entry in entries(store):
        total += entry.size
        is_old = max_age is not None and began - entry.used_ns >= max_age * 1e9
        if is_old or (max_size is not None and total > max_size):
            if _remove(store, entry.directory, safe_before):
                removed, freed = removed + 1, freed + entry.size
            else:
                in_use += 1
    _remove_leftovers(store)
    return Pruned(removed, freed, in_use)


def _remove(store: Store, record: Path, safe_before: int) -> bool:
    trash = store.made("trash") / uuid.uuid4().hex
    with leases.gate(store), contextlib.suppress(FileNotFoundError):
        # Look for live runs again: one may have started in the same clock tick as this prune.
        if record.stat().st_mtime_ns >= min([safe_before, *leases.live_runs(store)]):
            return False
        record.rename(trash)
    shutil.rmtree(trash, ignore_errors=True)
    return True


def _remove_leftovers(store: Store) -> None:
    """Removes the keys of deleted records, and the files that killed runs left behind."""
    _empty(store, "trash")
    for pointer in store.root.glob("keys/*/*"):
        if is_digest(pointer.name) and not (store.root / "records" / pointer.name).exists():
            pointer.unlink(missing_ok=True)
    gate = leases.gate(store)
    with gate:
        # A live run may be about to use a scratch directory, an empty key directory or a lock.
        if leases.live_runs(store):
            return
        _empty(store, "scratch")
        _remove_if_empty(own_entries(store.root, "keys"))
        for lock in own_entries(store.root, "locks"):
            if lock != Path(gate.lock_file):
                lock.unlink(missing_ok=True)


def _empty(store: Store, folder: str) -> None:
    for directory in own_entries(store.root, folder):
        shutil.rmtree(directory, ignore_errors=True)


def _remove_if_empty(directories: Iterable[Path]) -> None:
    for directory in list(directories):
        with contextlib.suppress(OSError):
            directory.rmdir()
