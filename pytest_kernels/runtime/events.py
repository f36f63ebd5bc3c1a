"""What tools and hooks are told. Their fields are public, and docs/tools.md lists them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar


@dataclass(frozen=True)
class Allocation:
    name: str
    nbytes: int
    # Unique in this process.
    serial: int


@dataclass(frozen=True)
class Span:
    """Something that begins and ends. Spans nest."""

    kind: ClassVar[str]
    name: str


@dataclass(frozen=True)
class TestSpan(Span):
    kind = "test"


@dataclass(frozen=True)
class Region(Span):
    kind = "region"


@dataclass(frozen=True)
class Fence(Span):
    """The host has waited for the launch that encloses this."""

    kind = "fence"


@dataclass(frozen=True)
class Copy(Span):
    kind = "copy"
    buffer: Allocation
    nbytes: int
    to_device: bool


@dataclass(frozen=True)
class KernelLaunch(Span):
    kind = "launch"
    source: Path
    arch: str
    backend: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    # At its end, on a GPU: the time between two of its events.
    gpu_seconds: float | None = None


class Listener:
    """Subclasses override what they want to hear."""

    def begin(self, span: Span) -> None: ...

    def end(self, span: Span) -> None: ...

    def allocate(self, buffer: Allocation) -> None: ...

    def free(self, buffer: Allocation) -> None: ...

    def during(self, span: Span) -> _During:
        return _During(self, span)


class _During:
    """Several times cheaper than `contextmanager`, and a test enters one for each copy."""

    def __init__(self, listener: Listener, span: Span) -> None:
        self._listener, self._span = listener, span

    def __enter__(self) -> None:
        self._listener.begin(self._span)

    def __exit__(self, *error: object) -> None:
        self._listener.end(self._span)


class Listeners(Listener):
    """Ends go out in reverse order, so that each listener's spans nest within the last one's."""

    def __init__(self, *listeners: Listener) -> None:
        self._listeners = listeners

    def begin(self, span: Span) -> None:
        for listener in self._listeners:
            listener.begin(span)

    def end(self, span: Span) -> None:
        for listener in reversed(self._listeners):
            listener.end(span)

    def allocate(self, buffer: Allocation) -> None:
        for listener in self._listeners:
            listener.allocate(buffer)

    def free(self, buffer: Allocation) -> None:
        for listener in self._listeners:
            listener.free(buffer)
