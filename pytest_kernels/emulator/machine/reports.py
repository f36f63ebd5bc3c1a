"""What the core reports about a finding, as read from the lists that `Machine::report` writes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_kernels.device.launch import Dim3
from pytest_kernels.emulator.machine.loader import LoadedProgram
from pytest_kernels.findings import SourceLine


@dataclass(frozen=True)
class LaunchRecord:
    kernel: LoadedProgram
    # The count of real launches, from 1. A launch's trials share its number.
    number: int
    grid: Dim3
    block: Dim3
    resident_blocks: int
    timeout: float
    # The host code that made the launch. It is a function, because finding the lines is slow.
    host_lines: Callable[[], Sequence[SourceLine]]


@dataclass(frozen=True)
class BufferRecord:
    # The words for it in a message, such as "`x`".
    title: Callable[[], str]
    size: int
    row_bytes: int
    pitch: int
    # The host code that freed it, if any did.
    freed_at: Callable[[], Sequence[SourceLine]]

    def at(self, offset: int) -> str:
        return with_offset(self.title(), offset)

    def overrun(self, offset: int) -> str:
        if 0 <= offset < self.size and offset % self.pitch >= self.row_bytes:
            return in_padding(self.title())
        return overrun(self.title(), offset, self.size)


def with_offset(title: str, offset: int) -> str:
    if title[-1].isdigit():  # an offset would look like part of the line number
        return f"byte {offset} of {title}"
    return f"{title} {'-' if offset < 0 else '+'} {abs(offset)}"


def in_padding(title: str) -> str:
    return f"the access touches the padding between the rows of {title}"


def overrun(title: str, offset: int, size: int) -> str:
    side = "is before the start" if offset < 0 else "goes past the end"
    return f"the access {side} of {title}, which has {size} bytes"


class Event(NamedTuple):
    role: str
    launch: LaunchRecord
    site: int
    block: int
    thread: int


class Spot(NamedTuple):
    """A byte of a buffer, an LDS array or a stack slot; see core/findings.h."""

    space: int
    label: int
    offset: int
    extent: int


class Finding(NamedTuple):
    kind: str
    cause: str
    events: list[Event]
    spot: Spot | None
    # The buffer of a spot in global memory.
    buffer: BufferRecord | None
    amount: int
