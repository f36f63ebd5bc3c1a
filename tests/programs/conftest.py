import shutil
import time
from pathlib import Path

import psutil
import pytest


@pytest.fixture
def sources(project):
    for name in ("program.hip", "cases.hip"):
        shutil.copy(Path(__file__).with_name(name), project.path)
    return project


@pytest.fixture
def all_end():
    """Whether all these processes end within ten seconds."""

    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def all_end(pids):
        deadline = time.monotonic() + 10
        while any(map(is_alive, pids)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return not any(map(is_alive, pids))

    return all_end
