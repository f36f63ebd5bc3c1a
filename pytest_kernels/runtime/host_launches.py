"""Shows the launches that host code makes to a test's measurements and to tools."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from pytest_kernels.backends.protocol import Counts
from pytest_kernels.device.program import HostLaunch
from pytest_kernels.runtime.events import KernelLaunch, Listener
from pytest_kernels.runtime.measurements import MeasuredKernel, Measurements


class HostLaunches:
    """A `LaunchObserver`. `source` and `toolchain` are those of the host code."""

    def __init__(
        self,
        measurements: Measurements,
        listener: Listener,
        *,
        source: Path,
        arch: str,
        backend: str,
        toolchain: str,
    ) -> None:
        self._measurements, self._listener = measurements, listener
        self.is_timed = type(listener) is not Listener
        self._place, self._toolchain = (source, arch, backend), toolchain

    def begin(self, launch: HostLaunch) -> None:
        if launch.resources:
            kernel = MeasuredKernel(
                launch.name, launch.resources, launch.wave_size, self._toolchain
            )
            self._measurements.launching(kernel, math.prod(launch.block), launch.shared)
        self._listener.begin(self._event(launch))

    def end(self, launch: HostLaunch, counts: Counts | None, seconds: float | None) -> None:
        self._measurements.add(counts, launch.wave_size)
        self._listener.end(replace(self._event(launch), gpu_seconds=seconds))

    def _event(self, launch: HostLaunch) -> KernelLaunch:
        return KernelLaunch(launch.name, *self._place, launch.grid, launch.block, launch.shared)
