"""The settings under which programs run on the emulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.build.builder import Builder
from pytest_kernels.device import levels
from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3, ProgressListener
from pytest_kernels.device.program import BuiltProgram, EventObserver, HostLaunch
from pytest_kernels.emulator.machine import progress
from pytest_kernels.emulator.machine.code import KernelCode
from pytest_kernels.emulator.machine.launches import LineCounts
from pytest_kernels.findings import Waiver


@dataclass(frozen=True)
class LaunchReport:
    """A launch that starts, or that has ended with or without a finding."""

    kernel: KernelCode
    grid: Dim3
    block: Dim3
    shared: int
    # None unless `Emulation.wants_counts`.
    counts: Sequence[LineCounts] | None

    @property
    def launch(self) -> HostLaunch:
        code = self.kernel
        return HostLaunch(
            code.name, self.grid, self.block, self.shared, code.resources, code.wave_size
        )


@dataclass(frozen=True)
class Emulation:
    target: Target
    builder: Builder
    # Relative file names in line tables are relative to this folder.
    folder: Path
    waivers: tuple[Waiver, ...] = ()
    # The limit for one launch, in seconds.
    timeout: float = 60
    # Whether a launch ends with `TooCostly` as soon as it looks too slow.
    predicts_timeout: bool = False
    level: str = levels.AUTO
    # The threads that run blocks. The processes that use the runtime at one time share them.
    cpu_threads: int = 1
    on_progress: ProgressListener | None = None
    # These two are those of the `BuiltProgram`. A program that was built elsewhere has neither.
    checked_irs: tuple[Path, ...] = ()
    checks_problem: str = ""
    # The program that we built, if any, for its probes.
    built: BuiltProgram | None = None
    wants_counts: bool = False
    on_launch_start: Callable[[LaunchReport], None] | None = None
    on_launch: Callable[[LaunchReport], None] | None = None
    events: EventObserver | None = None
    # If it is given, this chooses each process's target by the process's id.
    target_of: Callable[[int], Target] | None = None

    def launch_settings(self) -> dict[str, object]:
        """What `Settings::update` of library/supervisor.h reads."""
        return {
            "timeout": float(self.timeout),
            "progress_delay": progress.delay(self.on_progress),
            "cpu_threads": self.cpu_threads,
            "predicts_timeout": self.predicts_timeout,
            "has_waivers": bool(self.waivers),
            "wants_launch_starts": self.on_launch_start is not None,
            "wants_launches": self.on_launch is not None,
            "wants_counts": self.wants_counts,
            "wants_events": self.events is not None,
        }
