"""The emulated GPU for the length of one test: its buffers, device variables and launches."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3, ProgressListener
from pytest_kernels.emulator.machine import native, progress
from pytest_kernels.emulator.machine.loader import LoadedKernel
from pytest_kernels.emulator.machine.messages import FindingMessage
from pytest_kernels.emulator.machine.native import core
from pytest_kernels.emulator.machine.responder import Report, Responder
from pytest_kernels.emulator.program import unpack
from pytest_kernels.findings import (
    KernelFault,
    NotEmulated,
    SourceLine,
    SpecError,
    Waiver,
)

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

LineCounts = tuple[SourceLine | None, Mapping[str, int]]


@dataclass(frozen=True)
class LaunchRequest:
    """One launch. `arguments` holds the packed arguments, with buffers as device addresses."""

    kernel: LoadedKernel
    grid: Dim3
    block: Dim3
    arguments: bytes
    shared: int
    cooperative: bool
    # Values for device variables, by linkage name.
    symbols: Mapping[str, bytes]
    waivers: Sequence[Waiver]
    timeout: float
    # If a list is given, the launch appends each source line's counters to it.
    counts: list[LineCounts] | None = None
    # Whether to raise `TooCostly` as soon as the pace of the blocks predicts a timeout.
    predicts_timeout: bool = False
    # It is told the lines that ran. It needs `counts`.
    on_lines: Callable[[Iterator[SourceLine]], None] | None = None
    # The launch adds its lines for the run's summary.
    notes: set[str] = field(default_factory=set)
    # The most threads of the CPU that may run its blocks at once.
    cpu_threads: int = 1
    on_progress: ProgressListener | None = None

    @property
    def progress_delay(self) -> float:
        return progress.delay(self.on_progress)


def hardware_of(target: Target) -> tuple[int, int, int]:
    """The fields of the core's `Hardware`."""
    return target.cus, target.lds_bytes, target.architecture.lds_banks


def resident_blocks(target: Target, threads: int, lds_bytes: int) -> int:
    return core.Hardware(*hardware_of(target)).resident_blocks(target.wave_size, threads, lds_bytes)


def counts_by_line(kernel: LoadedKernel, sites: Sequence[Sequence[int]]) -> Iterator[LineCounts]:
    """Only machine code has the last of the counters."""
    is_machine_code = bool(sites) and len(sites[0]) == len(native.COUNTS)
    is_second = is_machine_code and not kernel.program.sets_exec
    program = kernel.form(native.SECOND_LEVEL) if is_second else kernel
    for site, counts in enumerate(sites):
        yield next(iter(program.lines(site)), None), dict(zip(native.COUNTS, counts, strict=False))


def require_few_blocks(blocks: int) -> None:
    if blocks > native.MAX_BLOCKS:
        raise NotEmulated(
            f"not emulated: a grid of {blocks} blocks; the limit is {native.MAX_BLOCKS}"
        )


class Machine:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.device = core.Machine(core.Hardware(*hardware_of(target)))
        self._kernels: dict[int, LoadedKernel] = {}
        self._variables: dict[Hashable, _core.Variables] = defaultdict(core.Variables)

    def allocate(self, name: str, rows: int, row_bytes: int, pitch: int) -> _core.Buffer:
        try:
            return self.device.allocate(name, rows, row_bytes, pitch)
        except (MemoryError, TypeError):  # TypeError means that a size exceeds 64 bits
            raise SpecError(f"`{name}` is too large: {rows * pitch} bytes") from None

    def variable(self, kernel: LoadedKernel, index: int) -> _core.Buffer:
        return self.device.variable(self._variables[kernel.code.module], kernel.native, index)

    def explain(self, buffer: _core.Buffer, offset: int, count: int) -> FindingMessage:
        """The `uninitialized` finding for bytes that are undefined."""
        finding = unpack(self.device.explain(buffer, offset, count))
        return Responder(self._kernels, (), 0).message(finding)

    def launch(self, request: LaunchRequest) -> frozenset[Waiver]:
        """Run a launch, and return the waivers that it used."""
        kernel = self._kernels[request.kernel.id] = request.kernel
        variables = self._variables[kernel.code.module]
        for name, data in request.symbols.items():
            variables.set(name, data)
        responder = Responder(self._kernels, request.waivers, request.timeout)
        return judge_launch(
            request,
            responder,
            lambda: unpack(self.device.launch(kernel.native, variables, request, responder.answer)),
        )


def judge_launch(
    request: LaunchRequest, responder: Responder, run: Callable[[], Report]
) -> frozenset[Waiver]:
    """Checks a launch's grid, has `run` make it, and raises its finding or returns its waivers."""
    responder.start_over(
        request.waivers, request.timeout, request.predicts_timeout, request.on_progress
    )
    _check_grid(request, responder)
    stops, printed, counts = run()
    sys.stdout.write(printed)
    request.notes.update(responder.notes, responder.notes_about(request.kernel))
    if request.counts is not None:
        request.counts.extend(counts_by_line(request.kernel, counts))
    if request.on_lines:
        ran = (site for site, (instructions, *_) in enumerate(counts) if instructions)
        request.on_lines(line for site in ran for line in request.kernel.lines(site))
    if error := responder.verdict(request.kernel, stops):
        raise error
    return frozenset(responder.waived)


def _check_grid(request: LaunchRequest, responder: Responder) -> None:
    blocks, target = math.prod(request.grid), request.kernel.target
    require_few_blocks(blocks)
    if not request.cooperative:
        return
    lds_bytes = request.kernel.code.resources.lds_bytes + request.shared
    resident = resident_blocks(target, math.prod(request.block), lds_bytes)
    if blocks > resident and not responder.waives("bad-launch", []):
        raise KernelFault(
            "bad-launch",
            f"bad launch: all {blocks} blocks of a cooperative grid must run at once, "
            f"but the emulated GPU's {target.cus} compute units hold only {resident}",
        )
