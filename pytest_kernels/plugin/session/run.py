"""The plugin's state in one pytest process, created when the first kernel test is collected."""

from __future__ import annotations

import contextlib
import functools
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_kernels import cpu_share
from pytest_kernels.backends.protocol import Backend
from pytest_kernels.backends.select import Choice
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.coverage.recorder import Recorder
from pytest_kernels.device.archs import Target, vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.device.launch import ProgressListener
from pytest_kernels.plugin.options import Settings
from pytest_kernels.plugin.session import progress
from pytest_kernels.plugin.session.conftest_features import ConftestFeatures
from pytest_kernels.plugin.session.listeners import RunListeners
from pytest_kernels.plugin.session.marks import Marks
from pytest_kernels.plugin.session.paths import default_builddir, users_python_files
from pytest_kernels.plugin.session.prefilter import Prefilter
from pytest_kernels.plugin.session.targets import Targets
from pytest_kernels.plugin.session.timeouts import Timeouts
from pytest_kernels.report.tally import Tally
from pytest_kernels.runtime.events import TestSpan
from pytest_kernels.runtime.open_target import OpenTarget
from pytest_kernels.runtime.state import GpuState, SharedDevice

B = TypeVar("B", bound=Builder)

# A short limit for launches says nothing about how long a compile takes.
_LEAST_COMPILE_SECONDS = 600


class Run:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.config = config
        self.settings = settings
        self.choice = settings.choice
        self.target_choice = Targets(self.choice, settings.flags, lambda: self.builder)
        self.targets = self.target_choice.default
        self.prefilter = Prefilter(config)
        self.marks = Marks(config)
        self.features = ConftestFeatures(config)
        self.tally = Tally()
        self.coverage = Recorder() if settings.coverage else None
        self.toolchains = toolchains(settings.hipcc, settings.nvcc)
        # The axes of every spec and plain test collected so far, and their number of cases.
        self.axes: set[str] = set()
        self.cases = 0
        # For each plain test, a function that adjusts or replaces its items once pytest made them.
        self.unfinished: dict[tuple[object, str], Callable[[Any], Any]] = {}
        self.needs_compiler = False
        # The instances that the selected cases of specs need.
        self.planned: list[Request] = []
        # The selected tests that `--kernel-shard` leaves to other machines.
        self.other_shards: list[pytest.Item] = []
        # The `prefix_id`s of the programs that `--kernel-shard` gives to this machine.
        self.own_programs: set[str] = set()
        # The items of programs that could not be built, or could not list their cases.
        self.unlisted: list[pytest.Item] = []
        self.listeners: RunListeners | None = None
        # The GPU state of the running test.
        self.current: GpuState | None = None
        # The targets that the selected tests will probably use.
        self.expected_targets: set[Target] = set()
        self._used_targets: set[Target] = set()
        self._announced: list[str] = []
        self._backends: dict[str, Backend] = {}
        self._on_progress: ProgressListener | None = progress.launch_listener(config)
        self._timeouts = Timeouts()
        config.pluginmanager.register(self._timeouts, "kernels-timeouts")
        config.add_cleanup(self._close)

    @functools.cached_property
    def builddir(self) -> Path:
        return self.settings.builddir or default_builddir(self.config, self.settings.no_build)

    @functools.cached_property
    def builder(self) -> Builder:
        builder = self.new_builder(Builder)
        self.config.add_cleanup(builder.close)
        return builder

    def new_builder(self, kind: type[B]) -> B:
        return kind(
            self.builddir,
            *self.toolchains,
            run_id=self.settings.run_id,
            timeout=max(_LEAST_COMPILE_SECONDS, 10 * self.settings.timeout),
            compiles=not self.settings.no_build,
            checks=self.choice.backend == "emulator" or not self.choice.runs,
            workers=getattr(self.config, "workerinput", {}).get("workercount", 1),
            checkout=self.config.rootpath,
            on_progress=progress.build_listener(self.config),
            while_building=self._timeouts.paused,
            coverage=self.coverage,
        )

    def limit_thread_pools(self) -> None:
        """Keeps references within this worker's cores. Their libraries must be loaded by now."""
        if self.settings.local_workers > 1:
            cpu_share.limit_pools(cpu_share.share(self.settings.local_workers))

    @contextlib.contextmanager
    def using(self, builder: Builder) -> Iterator[None]:
        """For a forked process, which must not share its parent's builder, back ends or output."""
        self.builder, self._backends, self._on_progress = builder, {}, None
        self.limit_thread_pools()
        try:
            yield
        finally:
            self._close()

    def store_files(self, files: Mapping[str, bytes]) -> Path:
        return self.builder.cache.store_files(files)

    def announce(self) -> list[str]:
        """The lines of the header. The summary repeats them unless tests used other targets."""
        self._announced = self._setups(self.expected_targets or self.targets)
        return self._announced

    def _setups(self, targets: Iterable[Target]) -> list[str]:
        """Describes each back end that serves the targets, with its architectures and compilers."""
        return sorted({self._setup(self.choice.serving(target)) for target in targets})

    def _setup(self, choice: Choice) -> str:
        if not self.needs_compiler:
            return str(choice)
        if self.settings.no_build:
            return f"{choice}, prebuilt in {self.builddir}"
        vendors = {vendor_of(target.arch) for target in choice.targets}
        used = [each.describe() for each in self.toolchains if each.vendor in vendors]
        return f"{choice}, compiler{'s' * (len(used) > 1)} {' and '.join(used)}"

    @contextlib.contextmanager
    def gpu_state(self, target: Target, item: pytest.Item) -> Iterator[GpuState]:
        listener = self.listeners.listener(item) if self.listeners else None
        state = self.current = GpuState(self.device(target), listener)
        state.measurements.counts = self.settings.counts
        state.inputs = [] if self.settings.dump else None
        try:
            with state.listener.during(TestSpan(item.nodeid)), contextlib.closing(state):
                yield state
        finally:
            self.current = None
            self._used_targets.add(state.target)
            self.tally.notes |= state.notes
            for waiver, reason in state.allowed.items():
                self.tally.count_waiver(str(waiver), reason, waiver in state.waived)

    def open_target(self, state: GpuState, item: pytest.Item) -> OpenTarget | None:
        """What lets a plain test's first source decide its target, if the run leaves that open."""
        if not self.choice.emulates_cuda:
            return None
        return OpenTarget(
            state,
            lambda request: self.device(self.target_choice.of_request(request)),
            lambda: self.device(self.target_choice.likely_of_test(item)),
        )

    def device(self, target: Target) -> SharedDevice:
        settings = self.settings
        if target.arch not in self._backends:
            choice = self.choice.serving(target)
            native = next(each for each in choice.targets if each.arch == target.arch)
            threads = settings.threads or cpu_share.share(settings.local_workers)
            self._backends[target.arch] = choice.open(
                native, self.builder, settings.level, threads, self._on_progress
            )
        backend = self._backends[target.arch]
        return SharedDevice(
            backend, self.builder, settings.flags, settings.timeout, target, settings.level
        )

    def final_tally(self) -> Tally:
        if self.listeners:
            self.tally.tools = self.listeners.finish()
        self.tally.setups.update(self._setups(self._used_targets) or self._announced)
        if self._backends:
            statistics = self.builder.statistics
            self.tally.notes.update(self.choice.notes)
            place = f"{platform.node()}:{self.builddir.resolve()}"
            self.tally.built = {(place, key) for key in statistics.built}
            self.tally.reused = {(place, key) for key in statistics.reused}
            self.tally.seconds = statistics.seconds
            if self.settings.depfile:
                self.tally.inputs = self.builder.inputs()
        if self.settings.depfile:
            self.tally.inputs |= users_python_files(self.config)
        return self.tally

    def _close(self) -> None:
        for backend in self._backends.values():
            backend.close()
