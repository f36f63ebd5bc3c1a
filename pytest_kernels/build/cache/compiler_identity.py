"""Identifies a compiler by the commands that its driver runs, and the files that they name."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict

from pytest_kernels.build.cache import by_content
from pytest_kernels.build.cache.leases import Lease
from pytest_kernels.build.cache.store import Store
from pytest_kernels.build.digests import Digests, digest_json, stamp
from pytest_kernels.build.toolchain import Installation


def environment_digest() -> str:
    """A wrapper script may read any variable. pytest's own differ between tests and workers."""
    return digest_json(sorted(v for v in os.environ.items() if not v[0].startswith("PYTEST_")))


def installation(
    store: Store, key: str, run: str, inspect: Callable[[], Installation]
) -> Installation:
    """Asks the driver once in each run, since no file tells what a wrapper script will call."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(store.lock(key))
        except OSError:
            # A read-only directory is still usable if this same compiler filled it.
            return inspect()
        # The answer lies beside its lock for the other workers, and is pruned with the locks.
        path = store.root / "locks" / f"{key}.json"
        with contextlib.suppress(OSError, ValueError, KeyError):
            return Installation(**json.loads(path.read_bytes())[run])
        tools = inspect()
        with contextlib.suppress(OSError):
            path.write_text(json.dumps({run: asdict(tools)}))
        return tools


def files_digest(store: Store, lease: Lease, tools: Installation, digest: Digests) -> str:
    """The files are too large for every worker to read, so their digest is stored by stamp."""
    key = digest_json(tools.files, [stamp(file) for file in tools.files])
    _, data = by_content.record(
        store, lease, key, lambda: {"digest": digest_json([digest(file) for file in tools.files])}
    )
    return str(data["digest"])
