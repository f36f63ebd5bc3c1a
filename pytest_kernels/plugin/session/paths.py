"""The default build directory, and the Python files that decide what a run builds."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

import pytest

from pytest_kernels.build.cache.layout import users_builddir
from pytest_kernels.report.tracebacks import is_users_file


def default_builddir(config: pytest.Config, prebuilt: bool = False) -> Path:
    cache = getattr(config, "cache", None)
    with contextlib.suppress(OSError):
        if cache is not None:
            directory = Path(cache.mkdir("kernels"))
            if prebuilt or os.access(directory, os.W_OK):
                return directory
    # pytest's cache is turned off, or is read-only.
    return users_builddir()


def users_python_files(config: pytest.Config) -> set[str]:
    """Returns the ini file and the user's imported modules, including specs and tests."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    users = {file for file in files if isinstance(file, str) and is_users_file(file)}
    return {os.path.realpath(file) for file in (*users, config.inipath) if file}
