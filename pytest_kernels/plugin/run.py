"""The state of a process that has met kernel tests."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.plugin.folders import Folders
from pytest_kernels.plugin.marks import Marks
from pytest_kernels.plugin.options import Settings
from pytest_kernels.plugin.selection import Selection
from pytest_kernels.report.tally import Tally
from pytest_kernels.runtime.bench import Bench, Device
from pytest_kernels.spec.archs import Target

_LEAST_COMPILE_SECONDS = 30


class Run:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.config = config
        self.settings = settings
        self.choice = settings.choice
        self.targets = self.choice.targets
        self.selection = Selection(config)
        self.marks = Marks(config)
        self.folders = Folders(config)
        self.tally = Tally()
        self.toolchain = self.choice.toolchain(settings.hipcc, settings.nvcc)
        # The axes of every spec and plain test met so far, and how many cases they gave.
        self.axes: set[str] = set()
        self.cases = 0
        # What is left to do for a plain test once pytest has made its items.
        self.unfinished: dict[tuple[object, str], Callable[[Any], Any]] = {}
        self.needs_compiler = False
        self._devices: dict[Target, Device] = {}
        config.add_cleanup(self._close)

    @functools.cached_property
    def builder(self) -> Builder:
        return Builder(
            self.settings.builddir or self._default_builddir(),
            self.toolchain,
            run_id=self.settings.run_id,
            timeout=max(_LEAST_COMPILE_SECONDS, 10 * self.settings.timeout),
        )

    @functools.cached_property
    def setup(self) -> str:
        """Which back end, archs and compiler."""
        if not self.needs_compiler:
            return str(self.choice)
        return f"{self.choice}, compiler {self.toolchain.describe()}"

    @contextlib.contextmanager
    def bench(self, target: Target) -> Iterator[Bench]:
        if target not in self._devices:
            settings = self.settings
            backend = self.choice.open(target, self.builder)
            self._devices[target] = Device(backend, self.builder, settings.flags, settings.timeout)
        bench = Bench(self._devices[target])
        try:
            yield bench
        finally:
            bench.close()
            self.tally.notes |= bench.notes
            for waiver, reason in bench.allowed.items():
                self.tally.count_waiver(str(waiver), reason, waiver in bench.waived)

    def final_tally(self) -> Tally:
        if self._devices:
            statistics = self.builder.statistics
            self.tally.setups.add(self.setup)
            self.tally.notes.update(self.choice.notes)
            self.tally.built = set(statistics.built)
            self.tally.reused = set(statistics.reused)
            self.tally.seconds = statistics.seconds
        return self.tally

    def _default_builddir(self) -> Path:
        cache = getattr(self.config, "cache", None)
        with contextlib.suppress(OSError):
            if cache is not None:
                return Path(cache.mkdir("kernels"))
        # pytest's cache is turned off, or lies in a read-only tree.
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pytest-kernels")

    def _close(self) -> None:
        for device in self._devices.values():
            device.backend.close()
