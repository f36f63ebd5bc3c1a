"""The cores that this process may use, and how processes that run side by side share them."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

THREADS_VARIABLE = "PYTEST_KERNELS_THREADS"
MOST_THREADS = 256
_CGROUP, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """The CPU quotas, in whole cores, of this process's control group and of those above it."""
    try:
        groups = [line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()]
    except (OSError, ValueError):
        return
    for _, controllers, path in groups:
        for group in (own := Path(path.lstrip("/")), *own.parents):
            if not controllers:
                found = cgroup_numbers(group / "cpu.max")
            elif "cpu" in controllers.split(","):  # version 1, where -1 means no quota
                names = "cpu.cfs_quota_us", "cpu.cfs_period_us"
                found = [n for name in names for n in cgroup_numbers("cpu" / group / name)]
            else:
                continue
            if len(found) == 2 and min(found) > 0:
                yield math.ceil(found[0] / found[1])


def cgroup_numbers(name: str | Path) -> list[int]:
    """Reads a container's limit. The list is empty if the file is absent or says `max`."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []


def share(processes: int) -> int:
    """The threads that each of so many busy processes may run."""
    return max(1, min(cores() // processes, MOST_THREADS))


def read_threads(value: object) -> int | None:
    """Parses a number of threads. `auto` gives None, and a bad value raises ValueError."""
    if (text := str(value).strip().lower()) == "auto":
        return None
    with contextlib.suppress(ValueError):
        if 1 <= int(text) <= MOST_THREADS:
            return int(text)
    raise ValueError(
        f"`{value}` is neither `auto` nor a number of threads from 1 to {MOST_THREADS}"
    )


def default_threads() -> int | None:
    try:
        return read_threads(os.environ.get(THREADS_VARIABLE) or "auto")
    except ValueError as error:
        raise ValueError(f"${THREADS_VARIABLE}: {error}") from None


def load_numpy(threads: int) -> None:
    """OpenBLAS starts a thread for each core as it loads, and each spins before it sleeps."""
    if "numpy" in sys.modules or _is_limited_by_user("openblas"):
        return
    os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    try:
        importlib.import_module("numpy")
    finally:
        # The user's programs must not inherit it.
        del os.environ["OPENBLAS_NUM_THREADS"]


def limit_pools(threads: int) -> None:
    """Shrinks the thread pools of the BLAS and OpenMP libraries that this process has loaded."""
    import threadpoolctl

    for pool in threadpoolctl.ThreadpoolController().lib_controllers:
        if (pool.num_threads or 0) > threads and not _is_limited_by_user(pool.internal_api):
            pool.set_num_threads(threads)


def _is_limited_by_user(library: str) -> bool:
    return any(os.environ.get(f"{name}_NUM_THREADS") for name in ("OMP", library.upper()))
