"""Passes the stand-in runtime's launches on to a test's observer."""

from __future__ import annotations

from pytest_kernels.backends.protocol import LaunchObserver
from pytest_kernels.device.program import HostLaunch
from pytest_kernels.standin.emulation import LaunchReport


class LaunchRelay:
    """Gives each launch one beginning and one end, even if its process ends during it."""

    def __init__(self, observer: LaunchObserver) -> None:
        self._observer = observer
        self._started: list[HostLaunch] = []

    def start(self, report: LaunchReport) -> None:
        self._started.append(report.launch)
        self._observer.begin(report.launch)

    def end(self, report: LaunchReport) -> None:
        if not self._started:
            self.start(report)
        self._started.pop()
        self._observer.end(report.launch, report.counts, None)

    def close(self) -> None:
        while self._started:
            self._observer.end(self._started.pop(), None, None)
