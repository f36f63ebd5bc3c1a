"""Takes the first file lock that is free. The system frees a lock when its holder dies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from filelock import BaseFileLock, Timeout


@contextlib.contextmanager
def first_free(locks: Iterable[BaseFileLock]) -> Iterator[int | None]:
    """Holds the first free lock and yields its index, or yields None if all are taken."""
    for index, lock in enumerate(locks):
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            continue
        with held:
            yield index
        return
    yield None
