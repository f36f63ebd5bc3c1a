"""The emulated GPU for the length of one test: its buffers, device variables and launches."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_kernels.cxx.mangling import variable_name
from pytest_kernels.device.archs import Target
from pytest_kernels.device.launch import Dim3
from pytest_kernels.emulator.machine import abi, checks, native
from pytest_kernels.emulator.machine.hostcalls import Hostcalls
from pytest_kernels.emulator.machine.loader import LoadedKernel, LoadedProgram
from pytest_kernels.emulator.machine.messages import (
    BufferRecord,
    FindingMessage,
    LaunchRecord,
)
from pytest_kernels.emulator.machine.native import RawFinding, Shape, core
from pytest_kernels.emulator.machine.printf_buffer import PrintfBuffer
from pytest_kernels.emulator.program import DYNAMIC
from pytest_kernels.findings import (
    KernelFault,
    NotEmulated,
    SourceLine,
    SpecError,
    TooCostly,
    Waiver,
    covering_waivers,
)

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

_THREADS_PER_CU = 2048


@dataclass(frozen=True)
class LaunchRequest:
    """One launch. `arguments` holds the packed arguments, with buffers as device addresses."""

    kernel: LoadedKernel
    grid: Dim3
    block: Dim3
    arguments: bytes
    shared: int
    cooperative: bool
    symbols: Mapping[str, bytes]
    waivers: Sequence[Waiver]
    timeout: float
    # If a list is given, the launch appends each source line's counters to it.
    counts: list[tuple[SourceLine | None, Mapping[str, int]]] | None = None
    # Whether to raise `TooCostly` as soon as the pace of the blocks predicts a timeout.
    predicts_timeout: bool = False

    @property
    def lds_bytes(self) -> int:
        return self.kernel.instance.resources.lds_bytes + self.shared


def resident_blocks(target: Target, threads: int, lds_bytes: int) -> int:
    """The most blocks that run at once, ignoring register use, which could only lower it."""
    by_waves = _THREADS_PER_CU // (-(-threads // target.wave_size) * target.wave_size)
    return target.cus * max(1, min(by_waves, target.lds_bytes // max(1, lds_bytes)))


def _variable_key(kernel: LoadedProgram, linkage_name: str) -> object:
    request = kernel.instance.request
    return request.source, request.flags, request.defines, linkage_name


class Machine:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.device = core.Device()
        self.launches: list[LaunchRecord] = []
        self._buffers: dict[int, BufferRecord] = {}
        self._variables: dict[object, dict[tuple[int, bytes], _core.Buffer]] = {}
        self._symbols: dict[object, bytes] = {}

    def allocate(self, name: str, rows: int, row_bytes: int, pitch: int) -> _core.Buffer:
        try:
            buffer = self.device.allocate(rows, row_bytes, pitch)
        except (MemoryError, TypeError):  # TypeError means that a size exceeds 64 bits
            raise SpecError(f"`{name}` is too large: {rows * pitch} bytes") from None
        self._buffers[buffer.label] = BufferRecord(name, row_bytes, pitch)
        return buffer

    def holding(self, name: str, data: bytes, read_only: bool = True) -> _core.Buffer:
        buffer = self.allocate(name, 1, len(data), len(data))
        buffer.all_defined = True
        buffer.write(0, data)
        buffer.read_only = read_only
        return buffer

    def variable(self, kernel: LoadedProgram, index: int) -> _core.Buffer:
        """The buffer of a device variable. Kernels from one source share it, as on a GPU."""
        name, is_constant, initial, size, pointers = kernel.program.variables[index]
        key = _variable_key(kernel, name)
        # Each translation unit numbers its string literals from 0, so one name may have several
        # contents.
        versions = self._variables.setdefault(key, {})
        if (size, initial) not in versions:
            buffer = versions[size, initial] = self.allocate(variable_name(name), 1, size, size)
            buffer.all_defined = True
            buffer.write(0, initial)
            buffer.read_only = is_constant
            for at, target, offset in pointers:
                buffer.write(at, struct.pack("<Q", self.variable(kernel, target).address + offset))
            buffer.write(0, self._symbols.get(key, b"")[:size])
        return versions[size, initial]

    def set_symbol(self, kernel: LoadedKernel, name: str, data: bytes) -> None:
        """Set a device variable. The value is saved, as the variable may not be allocated yet."""
        key = _variable_key(kernel, kernel.instance.symbols[name].linkage_name)
        self._symbols[key] = data + self._symbols.get(key, b"")[len(data) :]
        for (size, _), buffer in self._variables.get(key, {}).items():
            buffer.write(0, data[:size])

    def message(self, finding: RawFinding) -> FindingMessage:
        return FindingMessage(finding, self.launches, self._buffers)

    def launch(self, request: LaunchRequest) -> frozenset[Waiver]:
        """Run a launch, and return the waivers that it used."""
        for name, data in request.symbols.items():
            self.set_symbol(request.kernel, name, data)
        waived: set[Waiver] = set()
        stop = checks.run_with_checks(
            request.kernel, lambda form, trial: _Launch(self, request, form, trial, waived).run()
        )
        self.device.apply_marks()
        if stop:
            raise stop.error
        return frozenset(waived)


class _Launch:
    """One run of a launch: of its real program, or a trial of its screen or checked program."""

    def __init__(
        self,
        machine: Machine,
        request: LaunchRequest,
        kernel: LoadedProgram,
        trial: int,
        waived: set[Waiver],
    ) -> None:
        self._machine = machine
        self._request = request
        self._kernel, self._trial = kernel, trial
        self._program = kernel.program
        self._waived = waived
        self._hostcalls = Hostcalls(machine.device) if self._program.uses_hostcalls else None
        formats = self._program.printf_formats
        self._printf = None if formats is None else PrintfBuffer(machine.device, formats)
        self._temporaries: dict[str, _core.Buffer] = {}

    def run(self) -> checks.Stop | None:
        machine = self._machine
        try:
            shape = self._shape()
            machine.launches.append(LaunchRecord(self._kernel, shape))
            finding = machine.device.launch(self._kernel.native, shape, self)
        finally:
            self._release()
        if not finding:
            return None
        printed = "".join(self._hostcalls.stderr) if self._hostcalls else ""
        message = machine.message(finding)
        if self._request.predicts_timeout and message.is_timeout:
            raise TooCostly(
                f"emulating its launch would take more than {self._request.timeout:g} s;"
                " run it on a GPU, or raise --kernel-timeout"
            )
        return checks.Stop(message.error(printed), message.is_from_check, message.is_unexplained)

    def _release(self) -> None:
        for buffer in self._temporaries.values():
            self._machine.device.free(buffer)
        if self._hostcalls:
            self._machine.device.free(self._hostcalls.buffer)
        if self._hostcalls and self._trial == native.REAL:
            sys.stdout.write("".join(self._hostcalls.stdout))
        if self._printf:
            if self._trial == native.REAL:
                sys.stdout.write("".join(self._printf.messages()))
            self._machine.device.free(self._printf.buffer)

    def _shape(self) -> Shape:
        request, target = self._request, self._request.kernel.target
        blocks = math.prod(request.grid)
        resident = resident_blocks(target, math.prod(request.block), request.lds_bytes)
        if blocks > native.MAX_BLOCKS:
            raise NotEmulated(
                f"not emulated: a grid of {blocks} blocks; the limit is {native.MAX_BLOCKS}"
            )
        if request.cooperative and blocks > resident and not self._waives("bad-launch", []):
            raise KernelFault(
                "bad-launch",
                f"bad launch: all {blocks} blocks of a cooperative grid must run at once, "
                f"but the emulated GPU's {target.cus} compute units hold only {resident}",
            )
        return Shape(
            serial=len(self._machine.launches),
            wave_size=target.wave_size,
            grid=self._grid(),
            block=request.block,
            resident_blocks=resident,
            timeout=request.timeout,
            predicts_timeout=request.predicts_timeout,
            uniforms=[getattr(self, f"_{name}")(*rest) for name, *rest in self._program.uniforms],
            lds_sizes=[request.shared if n == DYNAMIC else n for _, n in self._program.lds_arrays],
            lds_banks=target.architecture.lds_banks,
            counts=request.counts is not None and self._trial == native.REAL,
            trial=self._trial,
        )

    def _grid(self) -> Dim3:
        if self._trial != native.SCREEN:
            return self._request.grid
        pairs = zip(
            self._request.grid, self._request.kernel.screening.reads_block_index, strict=True
        )
        x, y, z = (size if is_read else 1 for size, is_read in pairs)
        return x, y, z

    def _temporary(self, name: str, data: bytes, read_only: bool = True) -> int:
        if name not in self._temporaries:
            self._temporaries[name] = self._machine.holding(name, data, read_only)
            self._temporaries[name].counted = False
        return self._temporaries[name].address

    # `_shape` calls these methods by the names in `Program.uniforms`.

    def _argument(self, index: int, offset: int, size: int) -> int:
        start = self._request.kernel.instance.parameters[index].offset + offset
        return int.from_bytes(self._request.arguments[start : start + size], "little")

    def _argument_address(self, index: int) -> int:
        parameters = self._request.kernel.instance.parameters
        offset = parameters[index].offset if parameters else 0
        return self._temporary("the kernel's arguments", self._request.arguments) + offset

    def _variable(self, index: int) -> int:
        return self._machine.variable(self._kernel, index).address

    def _dispatch(self) -> int:
        packet = abi.dispatch_packet(
            self._request.grid, self._request.block, self._request.lds_bytes
        )
        return self._temporary("the dispatch packet", packet)

    def _implicitarg(self) -> int:
        request, version = self._request, self._program.code_object_version
        hostcalls = self._hostcalls.buffer.address if self._hostcalls else 0
        pointers = hostcalls, self._grid_info(), self._printf.buffer.address if self._printf else 0
        data = abi.implicit_arguments(
            version, request.grid, request.block, request.shared, pointers
        )
        return self._temporary("the implicit arguments", data)

    def _grid_info(self) -> int:
        if not self._request.cooperative:
            return 0
        info = abi.grid_info(self._request.grid, self._request.block)
        return self._temporary("the grid's barrier", info, read_only=False)

    def _grid_barrier(self) -> int:
        return self._grid_info() and self._grid_info() + abi.GRID_BARRIER_OFFSET

    # The core calls these methods; see `native.Host`.

    def on_pass(self) -> None:
        if self._hostcalls:
            self._hostcalls.restart()

    def on_hostcall(self) -> None:
        if self._hostcalls:
            self._hostcalls.serve()

    def on_counts(self, site: int, counts: Sequence[int]) -> None:
        assert self._request.counts is not None
        line = next(iter(self._request.kernel.lines(site)), None)
        self._request.counts.append((line, dict(zip(native.COUNTS, counts, strict=True))))

    def is_waived(self, finding: RawFinding) -> bool:
        if self._trial == native.SCREEN or (
            self._trial == native.REAL and not self._request.waivers
        ):
            return False
        message = self._machine.message(finding)
        is_left = not message.is_from_check and message.kind in checks.LEFT_TO_REAL_KERNEL
        if self._trial == native.CHECKED and (is_left or message.is_uncounted_wait):
            return True
        return self._waives(message.kind, message.lines)

    def _waives(self, kind: str, lines: Sequence[SourceLine]) -> bool:
        covering = covering_waivers(self._request.waivers, kind, lines)
        self._waived |= covering
        return bool(covering)
