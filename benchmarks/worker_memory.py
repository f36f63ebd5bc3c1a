"""A pytest plugin that prints each xdist worker's peak memory, in MB."""

import resource

import pytest


def pytest_sessionfinish(session: pytest.Session) -> None:
    if hasattr(session.config, "workeroutput"):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        session.config.workeroutput["peak_mb"] = peak


def pytest_testnodedown(node: object) -> None:
    print(f"\nworker peak {node.workeroutput['peak_mb']:.0f} MB")
