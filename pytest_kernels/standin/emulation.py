"""The settings under which programs run on the emulator."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_kernels.build.builder import Builder
from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.launches import LineCounts
from pytest_kernels.findings import Waiver


@dataclass(frozen=True)
class LaunchReport:
    """A launch that has ended, with or without a finding."""

    kernel: KernelCode
    grid: Dim3
    block: Dim3
    shared: int
    # None unless `Emulation.wants_counts`.
    counts: Sequence[LineCounts] | None


class EventObserver(Protocol):
    """Hears what host code does besides launching. `key` identifies an allocation."""

    def allocated(self, key: Hashable, name: str, size: int) -> None: ...

    def freed(self, key: Hashable) -> None: ...

    def copied(self, key: Hashable, name: str, size: int, nbytes: int, to_device: bool) -> None: ...

    def waited(self, call: str) -> None: ...


@dataclass(frozen=True)
class Emulation:
    target: Target
    builder: Builder
    # Relative file names in line tables are relative to this folder.
    folder: Path
    waivers: tuple[Waiver, ...] = ()
    # The limit for one launch, in seconds.
    timeout: float = 60
    # These two are those of the `BuiltProgram`. A program that was built elsewhere has neither.
    checked_irs: tuple[Path, ...] = ()
    checks_problem: str = ""
    wants_counts: bool = False
    on_launch: Callable[[LaunchReport], None] | None = None
    events: EventObserver | None = None
    # If it is given, this chooses each process's target by the process's id.
    target_of: Callable[[int], Target] | None = None
