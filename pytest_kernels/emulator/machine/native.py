"""Loads the C++ core, and defines the constants that Python shares with it."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

from pytest_kernels.findings import SetupError

NOWHERE, GLOBAL, LDS, PRIVATE = range(4)
UNWRITTEN, DEFINED, UNDEFINED = range(3)
REAL, SCREEN, CHECKED, PROBED = range(4)
# A launch of the machine code that follows a kernel's IR has this in place of a trial.
SECOND_LEVEL = -1
ANY_THREAD = 0xFFFFFFFF
MAX_BLOCKS = 1 << 26
COUNTS = (
    "instructions idle_lanes mfma global_bytes transactions excess_transactions bank_conflicts"
    " machine_instructions"
).split()


def _variant() -> str:
    """The vector width to use, in the core and in the stand-in runtime."""
    try:
        generic = importlib.import_module("pytest_kernels.emulator._core_generic")
    except ImportError as error:
        raise SetupError(
            f"the emulator's core is not built ({error}); reinstall pytest-kernels"
        ) from None
    variants: list[str] = generic.variants()
    wanted = os.environ.get("PYTEST_KERNELS_CORE", "").lower() or variants[-1]
    if wanted not in variants:
        raise SetupError(
            f"PYTEST_KERNELS_CORE is {wanted!r}, but this CPU runs only {', '.join(variants)}"
        )
    return wanted


VARIANT = _variant()

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

    core = _core
else:
    core = importlib.import_module(f"pytest_kernels.emulator._core_{VARIANT}")
