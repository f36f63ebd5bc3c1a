"""Running one case of a spec, through the same code that plain tests use."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pytest_kernels.backends.protocol import Layout
from pytest_kernels.build import disassemblies
from pytest_kernels.check.hard_problem import HardProblem, with_hard_inputs
from pytest_kernels.check.locations import describe
from pytest_kernels.check.mismatch import unwatched
from pytest_kernels.check.problem import Probe, Problem
from pytest_kernels.cxx.find import find_sources, source_with
from pytest_kernels.device.instance import Request
from pytest_kernels.device.launch import Launch
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.runtime.buffer import Buffer, locate, read
from pytest_kernels.runtime.cases import budget
from pytest_kernels.runtime.cases.generated_sources import StoreFiles, generate
from pytest_kernels.runtime.cases.kept_problems import KeptProblems, P
from pytest_kernels.runtime.gpu import BuiltFunction, BuiltKernel, Gpu, Preset
from pytest_kernels.runtime.host_arguments import STREAM, HostValues
from pytest_kernels.runtime.state import GpuState
from pytest_kernels.spec import structs
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.cpp import fields, fill
from pytest_kernels.spec.definition import (
    SOLE_ENTRY,
    SOLE_HOST,
    Definition,
    names_in,
    takes_everything,
)
from pytest_kernels.spec.error_origin import in_keyword, keyword_error
from pytest_kernels.spec.exploration import HARD_INPUTS, INPUT_SEED, ORDINARY
from pytest_kernels.spec.metrics import METRICS
from pytest_kernels.spec.op import In, InOut, Out
from pytest_kernels.spec.space import Case

_LARGE_BYTES = 64 << 20


class Runner:
    """Runs the cases of one spec. `flags` are the compiler flags of the whole run.

    `store` is needed only if the spec's `source` is a callable.
    """

    def __init__(
        self, spec: Definition, flags: tuple[str, ...], seed: int, store: StoreFiles | None = None
    ) -> None:
        self._store = store
        self.spec = spec
        self._flags = flags
        self._seed = seed
        self._sources: tuple[Path, ...] = ()
        if not (spec.kernel.source is None or callable(spec.kernel.source)):
            with in_keyword("source"):
                self._sources = find_sources(spec.folder, spec.kernel.source)
        templates = [
            *spec.entries.values(),
            *spec.hosts.values(),
            *spec.flags,
            *spec.defines.values(),
        ]
        named = names_in([spec.kernel.source]).union(*map(fields, templates))
        self.compile_time = sorted(named - {"target"})
        self._generator_takes_all = takes_everything([spec.kernel.source])
        self._failures: dict[str, BaseException] = {}
        self._requests: dict[str, Mapping[str, Request]] = {}
        self._descriptions: dict[str, str] = {}
        self._plans: dict[Request, Request] = {}
        # It is set if each case will run many times.
        self.kept: KeptProblems | None = None

    def run(self, case: Case, state: GpuState) -> None:
        state.allowed.update(self.spec.waivers)
        (problem,) = self._once(case, "case", lambda: [self.problem(case)])
        # A budget was chosen for the sizes and inputs of the tiers.
        written = None if INPUT_SEED in case.axes else self.spec.kernel.budget
        limits = budget.limits_of(written, self.scope(case, {})) if written else {}
        state.measurements.counts |= any(METRICS[name].is_counter for name in limits)
        failure = self._failing_probe(case, problem, state)
        try:
            self._verify(problem, self._execute(case, problem, state), state)
        except KernelFault as fault:
            if isinstance(problem, HardProblem):
                fault.args = (problem.explain(fault),)
            raise
        if failure:
            self._report_probe(case, state, *failure)
        if limits:
            budget.enforce(limits, state)

    def build(self, case: Case, state: GpuState) -> None:
        """Builds what `run` would, and executes the case only if the spec cannot tell what."""
        if self.spec.hosts and not self.spec.kernel.run:
            with in_keyword("host"):
                function = state.device.builder.function(self.requests(case)[SOLE_HOST])
            state.device.backend.expect_calls(function)
            return
        symbols = None if self.spec.kernel.run else self._symbols(case)
        if symbols is None:
            self._execute(case, self.problem(case), state)
            return
        request = dataclasses.replace(self.requests(case)[SOLE_ENTRY], symbols=symbols)
        with in_keyword("entry"):
            instance = state.device.builder.get(request)
        disassemblies.store_for(instance, state.device.builder, state.device.level)

    def _failing_probe(
        self, case: Case, problem: Problem, state: GpuState
    ) -> tuple[Probe, Exception] | None:
        """Runs the probes before the case, so that tools, counters and timing see only the case."""
        with unwatched(), in_keyword("op"):
            make = functools.partial(problem.probes, self.spec.kernel.tolerance)
            for probe in self._once(case, "probes", make):
                with contextlib.closing(GpuState(state.device)) as apart:
                    apart.allowed, apart.waived = state.allowed, state.waived
                    try:
                        self._verify(probe, self._execute(case, probe, apart), apart)
                    except Exception as error:
                        # The case runs first, since a failure on its own inputs is easier to read.
                        return probe, error
        return None

    def _report_probe(self, case: Case, state: GpuState, probe: Probe, error: Exception) -> None:
        """Runs the probe again in the test's own state, which reports and dumps describe."""
        state.inputs = state.inputs and []
        try:
            self._verify(probe, self._execute(case, probe, state), state)
        except KernelFault as fault:
            error = fault
        raise probe.explain(error) if isinstance(error, KernelFault) else error

    def _execute(self, case: Case, problem: Problem, state: GpuState) -> dict[str, Buffer]:
        spec = self.spec
        buffers = {
            name: state.buffer(layout, problem.tensors[name].values)
            for name, layout in layouts(problem).items()
        }
        state.problem, state.tensors = problem, buffers
        for name, buffer in buffers.items():
            data, storage = problem.tensors[name], locate(buffer)[0]
            storage.describe = functools.partial(
                describe, axis_names=data.axis_names, tile=data.tile
            )
        # `* 1.0` makes a new object, so that `_as_received` can find each axis by identity.
        floats = {
            axis: value * 1.0 for axis, value in case.axes.items() if isinstance(value, float)
        }
        scope = self.scope(case, buffers) | floats
        requests, waivers = self.requests(case), tuple(spec.waivers)
        if spec.kernel.run:
            for name, each in requests.items():
                scope[name] = (BuiltFunction if each.linked else BuiltKernel)(state, each, waivers)
            for name in spec.hosts:
                with in_keyword("host"):
                    function = state.device.builder.function(requests[name])
                state.device.backend.expect_calls(function)
            with in_keyword("run"):
                call(spec.kernel.run, {**scope, "gpu": Gpu(state, self.preset(case))}, "run")
        elif spec.hosts:
            state.call(requests[SOLE_HOST], self.arguments(scope), waivers)
        else:
            values, launch = self.arguments(scope), self.launch(scope)
            state.launch(requests[SOLE_ENTRY], values, launch, waivers)
        problem.receive(_as_received(floats, state.floats))
        return buffers

    def problem(self, case: Case) -> Problem:
        op, tolerance = self.spec.op, self.spec.kernel.tolerance
        with in_keyword("op"):
            problem = Problem(op, case.axes, case.target, self._seed_of(case))
            if case.hard_inputs == (ORDINARY,):
                return problem
            # Imported late, because it loads every suite.
            from pytest_kernels.ops.exploration import zeroed_inputs

            return with_hard_inputs(problem, case.hard_inputs, tolerance, zeroed_inputs(op))

    def scope(self, case: Case, buffers: Mapping[str, object]) -> dict[str, Any]:
        scope = {**case.axes, "target": case.target}
        if self.spec.takes_stream:
            scope.setdefault("stream", STREAM)
        if self.spec.takes_rng:
            # The second seed keeps this stream independent of the one that generates the inputs.
            scope["rng"] = np.random.default_rng([self._seed_of(case), 0x6C61756E6368])
        # Buffers take precedence, since a tensor may be called `target`, as in a loss function.
        return {**scope, **buffers}

    def preset(self, case: Case) -> Preset:
        spec, scope = self.spec, {**case.axes, "target": case.target}
        with in_keyword("flags"):
            flags = tuple(fill(flag, scope, spec.ctypes, "flags") for flag in spec.flags)
        with in_keyword("defines"):
            defines = {
                name: fill(value, scope, spec.ctypes, "defines")
                for name, value in spec.defines.items()
            }
        return Preset(spec.folder, flags, defines, spec.ctypes, spec.waivers)

    def requests(self, case: Case) -> Mapping[str, Request]:
        """The build request for each of the spec's entries and host functions."""
        variant = self.variant(case)
        if variant not in self._requests:
            preset, entries = self.preset(case), self._entries(case)
            sources, flags = self._sources_of(case)
            self._requests[variant] = {
                name: Request(
                    source=source_with(entry, sources),
                    entry=entry,
                    arch=case.target.arch,
                    folder=self.spec.folder,
                    flags=(*flags, *preset.flags, *self._flags),
                    defines=tuple(preset.defines.items()),
                    linked=sources if name in self.spec.hosts else (),
                )
                for name, entry in entries.items()
            }
        return self._requests[variant]

    def _entries(self, case: Case) -> dict[str, str]:
        spec, scope, entries = self.spec, {**case.axes, "target": case.target}, {}
        for keyword, templates in (("entry", spec.entries), ("host", spec.hosts)):
            with in_keyword(keyword):
                for name, template in templates.items():
                    entries[name] = fill(template, scope, spec.ctypes, keyword)
        return entries

    def _sources_of(self, case: Case) -> tuple[tuple[Path, ...], tuple[str, ...]]:
        """The sources, and the flags that they need. A generator runs once for each instance."""
        if not callable(self.spec.kernel.source):
            return self._sources, ()
        assert self._store
        variant = self.variant(case)
        if variant not in self._failures:
            try:
                with in_keyword("source"):
                    return generate(self.spec, {**case.axes, "target": case.target}, self._store)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # it may be pytest's skip
                self._failures[variant] = error
        raise self._failures[variant]

    def describe(self, case: Case) -> str:
        """The case's entries, source and flags, as text that differs between instances."""
        variant = self.variant(case)
        if variant not in self._descriptions:
            preset = self.preset(case)
            words = [" ".join(entry.split()) for entry in self._entries(case).values()]
            words += [f"in {os.path.relpath(source, preset.folder)}" for source in self._sources]
            if callable(self.spec.kernel.source):
                given = (f"{a}={case.axes.get(a)}" for a in self.compile_time_axes(case))
                words.append(f"in the source that `{self.spec.name}` makes for {', '.join(given)}")
            words += [*preset.flags, *(f"-D{n}={v}" for n, v in sorted(preset.defines.items()))]
            self._descriptions[variant] = " ".join(words)
        return self._descriptions[variant]

    def plan(self, case: Case) -> list[Request]:
        """The instances that the case will probably need. Errors are reported when it runs."""
        try:
            requests = self.requests(case).values()
        except BaseException as error:
            if isinstance(error, SpecError) or error in self._failures.values():
                return []
            raise
        for request in requests:
            if request not in self._plans:
                symbols = (
                    () if self.spec.kernel.run or request.linked else self._symbols(case) or ()
                )
                self._plans[request] = dataclasses.replace(request, symbols=symbols)
        return [self._plans[request] for request in requests]

    def arguments(self, scope: Mapping[str, Any]) -> Sequence[object]:
        args = self.spec.kernel.args
        if not callable(args):
            scope = {**scope, "None": None}
            for name in set(self.spec.arguments) - scope.keys():
                raise keyword_error("args", f"`args` names `{name}`, which this case does not have")
            return [scope[name] for name in self.spec.arguments]
        with in_keyword("args"):
            values = call(args, {"gpu": HostValues, **scope} if self.spec.hosts else scope, "args")
        return values if isinstance(values, tuple | list) else [values]

    def launch(self, scope: Mapping[str, Any]) -> Launch:
        written = self.spec.kernel.launch
        with in_keyword("launch"):
            launch = call(written, scope, "launch") if callable(written) else written
            if not isinstance(launch, Launch):
                raise SpecError(f"`launch` must return a `Launch(grid=…, block=…)`, not {launch!r}")
        return launch

    def variant(self, case: Case) -> str:
        """Text that is the same for the cases of one instance."""
        return repr([case.target.arch, *map(case.axes.get, self.compile_time_axes(case))])

    def compile_time_axes(self, case: Case) -> Sequence[str]:
        if self._generator_takes_all:
            return sorted(case.axes.keys() - {HARD_INPUTS, INPUT_SEED})
        return self.compile_time

    def _once(self, case: Case, what: str, make: Callable[[], Iterable[P]]) -> Iterable[P]:
        return self.kept.get(case, what, make) if self.kept else make()

    def _seed_of(self, case: Case) -> int:
        return case.seed(self.spec.name, self._seed)

    def _symbols(self, case: Case) -> tuple[str, ...] | None:
        try:
            scope = self.scope(case, dict.fromkeys(self.spec.op.tensors))
            return tuple(sorted(map(str, self.launch(scope).symbols)))
        except Exception:
            # `launch` needs real tensors. If it sets symbols, that instance is built separately.
            return None

    def _verify(self, problem: Problem, buffers: Mapping[str, Buffer], state: GpuState) -> None:
        outputs = {}
        with in_keyword("op"):
            for name, buffer in buffers.items():
                if isinstance(problem.tensors[name].tensor, Out | InOut):
                    outputs[name], waived = read(buffer)
                    if waived is not None:
                        for key, field in structs.split(name, outputs[name]).items():
                            if key in problem.expected:
                                field[waived] = problem.expected[key][waived]
            _free_if_large(buffers, state)
            try:
                problem.verify(outputs, self.spec.kernel.tolerance)
            except KernelFault as fault:
                if not state.waive(tuple(self.spec.waivers), fault):
                    raise


def _free_if_large(buffers: Mapping[str, Buffer], state: GpuState) -> None:
    """Makes room for the reference, unless a dump or a GPU's timing still needs the buffers."""
    is_needed = state.inputs is not None or state.device.backend.name != "emulator"
    if not is_needed and sum(each.nbytes for each in buffers.values()) > _LARGE_BYTES:
        for buffer in buffers.values():
            locate(buffer)[0].free()


def _as_received(
    axes: Mapping[str, float], passed: Sequence[tuple[float, float]]
) -> dict[str, float]:
    """The float axes that were passed to a kernel, as rounded to its parameters' types.

    An axis that underflowed to zero is left out, since losing it is a bug in the kernel.
    """
    received = {
        axis: {stored for given, stored in passed if given is value} for axis, value in axes.items()
    }
    return {axis: min(each) for axis, each in received.items() if len(each) == 1 and any(each)}


def layouts(problem: Problem) -> dict[str, Layout]:
    return {
        name: Layout(name, data.shape, data.dtype, data.pad, isinstance(data.tensor, In))
        for name, data in problem.tensors.items()
    }
