"""Loads the C++ core, and defines the types and constants that Python shares with it."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from pytest_kernels.device.launch import Dim3
from pytest_kernels.findings import SetupError

# An event is (role, launch, site, block, thread).
RawEvent = tuple[str, int, int, int, int]
# A memory location is (space, label, offset, extent).
RawSpot = tuple[int, int, int, int]
# A finding is (kind, cause, events, spot, amount); see core/findings.h.
RawFinding = tuple[str, str, list[RawEvent], RawSpot | None, int]

NOWHERE, GLOBAL, LDS, PRIVATE = range(4)
UNWRITTEN, DEFINED, UNDEFINED = range(3)
REAL, SCREEN, CHECKED = range(3)
ANY_THREAD = 0xFFFFFFFF
MAX_BLOCKS = 1 << 26
COUNTS = (
    "instructions idle_lanes mfma global_bytes transactions excess_transactions bank_conflicts"
).split()


@dataclass(frozen=True)
class Shape:
    serial: int
    wave_size: int
    grid: Dim3
    block: Dim3
    resident_blocks: int
    timeout: float
    predicts_timeout: bool
    uniforms: Sequence[int]
    lds_sizes: Sequence[int]
    lds_banks: int
    counts: bool = False
    trial: int = REAL


class Host(Protocol):
    """The callbacks that the core makes during a launch."""

    def on_pass(self) -> None:
        """Called before each pass over the launch, including the replays that check races."""

    def on_hostcall(self) -> None: ...

    def on_counts(self, site: int, counts: Sequence[int]) -> None:
        """Called for each site after the launch, with `counts` in the order of `COUNTS`."""

    def is_waived(self, finding: RawFinding) -> bool: ...


def _load() -> object:
    try:
        generic = importlib.import_module("pytest_kernels.emulator._core_generic")
    except ImportError as error:
        raise SetupError(
            f"the emulator's core is not built ({error}); reinstall pytest-kernels"
        ) from None
    if generic.has_avx2() and os.environ.get("PYTEST_KERNELS_CORE") != "generic":
        return importlib.import_module("pytest_kernels.emulator._core_avx2")
    return generic


if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

    core = _core
else:
    core = _load()
