"""One limit on concurrent compilers, for all the processes that share a build directory."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path

from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.locks import first_free

# The memory that compiling a large instance takes.
COMPILER_BYTES = 3 << 30
_CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup_numbers("cpu.max")
    return min(count or 1, math.ceil(quota[0] / quota[1])) if quota else count or 1


def limit() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    return max(1, min(cores(), min([free, *_cgroup_numbers("memory.max")]) // COMPILER_BYTES))


def _cgroup_numbers(name: str) -> list[int]:
    """Reads a container's limit. The list is empty if the file is absent or says `max`."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []


def slot(store: Store) -> contextlib.AbstractContextManager[int | None]:
    return first_free(store.lock(f"compiler-{number}") for number in range(limit()))
