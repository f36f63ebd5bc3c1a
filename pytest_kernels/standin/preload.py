"""The environment that puts the stand-in runtime into a program and its children."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from pytest_kernels.emulator.machine.native import VARIANT
from pytest_kernels.findings import SetupError

FOLDER = Path(__file__).with_name("lib") / VARIANT
_RUNTIME = "libpytest_kernels_runtime.so"


def preloading(base: Mapping[str, str], socket_name: str) -> dict[str, str]:
    if not (FOLDER / _RUNTIME).is_file():
        raise SetupError(
            "the stand-in runtime is not built; it needs Linux on x86-64, and there,"
            " reinstalling pytest-kernels builds it"
        )
    # A library that is preloaded wins even over a program's own search path.
    libraries = [FOLDER / _RUNTIME, *sorted(FOLDER.glob("*.so.*"))]
    # Whole paths survive a script that sets LD_LIBRARY_PATH, but LD_PRELOAD cannot hold a space.
    names = (path.name if " " in str(path) else str(path) for path in libraries)
    ours = {
        "LD_PRELOAD": os.pathsep.join(names),
        "LD_LIBRARY_PATH": str(FOLDER),
        # AddressSanitizer refuses to start unless its own library comes first.
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    joined = {
        name: f"{value}:{base[name]}" if base.get(name) else value for name, value in ours.items()
    }
    return {**base, **joined, "PYTEST_KERNELS_SUPERVISOR": socket_name}
