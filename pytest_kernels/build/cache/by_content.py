"""Records whose key covers all their inputs, so that they never go out of date."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_kernels.build.cache.leases import Lease
from pytest_kernels.build.cache.store import Record, Store


def record(
    store: Store, lease: Lease, key: str, make: Callable[[], Mapping[str, Any]], alias: str = ""
) -> tuple[Path | None, Mapping[str, Any]]:
    """Finds or makes a record. Returns its directory, or None if it cannot be stored, and data.

    Several records may share an `alias`, under which `find` gives the one that was used last.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            held.enter_context(store.lock(key))
        if found := find(store, lease, key):
            return found.directory, found.data
        data = make()
        with contextlib.suppress(OSError), store.scratch(key) as scratch:
            store.publish(filter(None, [key, alias]), data, [], scratch)
        found = find(store, lease, key)
        return found.directory if found else None, data


def find(store: Store, lease: Lease, key: str) -> Record | None:
    records = filter(None, map(store.load, store.candidates(key)))
    return next((each for each in records if lease.take(each.directory)), None)
