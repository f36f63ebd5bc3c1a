"""One limit on concurrent compilers, for all the processes that share a build directory."""

from __future__ import annotations

import contextlib

from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.locks import first_free
from pytest_kernels.cpu_share import cgroup_numbers, cores

# The memory that compiling a large instance takes.
COMPILER_BYTES = 3 << 30


def limit() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    return max(1, min(cores(), min([free, *cgroup_numbers("memory.max")]) // COMPILER_BYTES))


def slot(store: Store) -> contextlib.AbstractContextManager[int | None]:
    return first_free(store.lock(f"compiler-{number}") for number in range(limit()))
