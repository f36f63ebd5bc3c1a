"""The interface between the runtime and a back end."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance
from pytest_kernels.device.launch import Dim3
from pytest_kernels.device.program import EventObserver, HostFunction, HostLaunch
from pytest_kernels.findings import KernelFault, SourceLine, Waiver

# The emulator's counters, each with the source line that caused it. A line may appear repeatedly.
Counts = Sequence[tuple[SourceLine | None, Mapping[str, int]]]


@dataclass(frozen=True)
class Layout:
    """A row-major buffer. Each row is followed by `pad` elements that a kernel must not touch."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pad: int = 0
    read_only: bool = False


@dataclass(frozen=True)
class Contents:
    """A buffer's elements, without its padding. A mask is None where it would be all false."""

    values: NDArray[Any]
    unwritten: NDArray[np.bool_] | None = None
    undefined: NDArray[np.bool_] | None = None


class Memory(Protocol):
    """One buffer on the device."""

    layout: Layout

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        """A copy of the elements at `index`, which is ints and slices followed by an Ellipsis."""

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        """The `uninitialized` finding for an element that `read` reported as undefined."""

    def free(self) -> None: ...


@dataclass(frozen=True)
class Address:
    """A pointer to byte `offset` of `memory`, to be written `at` bytes into the argument block."""

    at: int
    memory: Memory
    offset: int = 0


@dataclass(frozen=True)
class Dispatch:
    """One launch. Its arguments and its shape are already checked, and its grid is not empty."""

    instance: Instance
    grid: Dim3
    block: Dim3
    # The argument block, with zeros where `addresses` go.
    arguments: bytes
    addresses: tuple[Address, ...]
    shared: int = 0
    cooperative: bool = False
    # Values to write to `instance.symbols` before the launch. A short one sets the first bytes.
    symbols: Mapping[str, bytes] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    timeout: float = 60
    wants_counts: bool = False
    # Whether the emulator may raise `TooCostly` as soon as the launch looks too slow.
    is_costly: bool = False


@dataclass(frozen=True)
class Outcome:
    """The result of a launch that had no findings, or only waived ones."""

    # The waivers that covered a finding of this launch.
    waived: frozenset[Waiver] = frozenset()
    # The time between GPU events before and after the kernel. It is None on the emulator.
    seconds: float | None = None
    counts: Counts | None = None
    # Lines for the summary of the run.
    notes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class HostAddress:
    """A pointer to byte `offset` of host memory, to be written `at` bytes into the arguments.

    The memory that `key` names keeps its address for the whole test. The call copies `image` to it
    first, and back afterwards.
    """

    at: int
    key: int
    image: NDArray[np.uint8]
    offset: int


class LaunchObserver(Protocol):
    """Hears of the launches that host code makes. A GPU reports them after the call."""

    # Whether it matters that `begin` comes before the launch runs.
    is_timed: bool

    def begin(self, launch: HostLaunch) -> None: ...

    def end(self, launch: HostLaunch, counts: Counts | None, seconds: float | None) -> None: ...


@dataclass(frozen=True)
class HostCall:
    """One call of a host function. Its arguments are already checked."""

    function: HostFunction
    # The arguments, with zeros where addresses and streams go.
    arguments: bytes
    addresses: tuple[Address, ...]
    host_addresses: tuple[HostAddress, ...]
    # The offsets in `arguments` of the test's stream, and of pointers that functions returned.
    streams: tuple[int, ...]
    returned_pointers: tuple[int, ...]
    observer: LaunchObserver
    events: EventObserver | None = None
    waivers: tuple[Waiver, ...] = ()
    timeout: float = 60
    wants_counts: bool = False
    is_costly: bool = False


@dataclass(frozen=True)
class Returned:
    """The result of a call that had no findings, or only waived ones."""

    # The bytes of the function's result, or None if a waived finding ended the call.
    result: bytes | None
    # The name of the result, if it is an error code other than success.
    error_name: str = ""
    waived: frozenset[Waiver] = frozenset()
    notes: frozenset[str] = frozenset()


def with_pointers(step: Dispatch | HostCall, starts: Iterable[int]) -> bytes:
    """The argument block, given the start of the memory of each of `step.addresses`."""
    arguments = bytearray(step.arguments)
    for address, start in zip(step.addresses, starts, strict=True):
        struct.pack_into("<Q", arguments, address.at, start + address.offset)
    return bytes(arguments)


class Backend(Protocol):
    name: str
    target: Target

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> Memory:
        """Allocate a buffer with a copy of `values`, or filled with poison if `values` is None."""

    def launch(self, dispatch: Dispatch) -> Outcome:
        """Run to completion, or raise the first `KernelFault` that no waiver covers."""

    def expect_calls(self, function: HostFunction) -> None:
        """Says that this test will call host functions, such as this one. It only saves work."""

    def call(self, call: HostCall) -> Returned:
        """Call the function and wait for the whole device. Findings are raised as by `launch`."""

    def reset(self) -> None:
        """End a test: device variables take their initial values again."""

    def close(self) -> None: ...
