"""The events that tools and hooks receive. Their fields are public and listed in docs/tools.md."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

_SERIALS = itertools.count(1)


@dataclass(frozen=True)
class Allocation:
    name: str
    nbytes: int
    # A number that is unique within this process.
    serial: int


def new_allocation(name: str, nbytes: int) -> Allocation:
    return Allocation(name, nbytes, next(_SERIALS))


@dataclass(frozen=True)
class Span:
    """An event that has a beginning and an end. Spans can be nested."""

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
    """Marks that the host has waited: within a launch's span, or after a host function."""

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
    # The time between GPU events before and after the kernel. It is set when a GPU launch ends.
    gpu_seconds: float | None = None


class Listener:
    """Receives events. A subclass overrides the methods for the events that it needs."""

    def begin(self, span: Span) -> None: ...

    def end(self, span: Span) -> None: ...

    def allocate(self, buffer: Allocation) -> None: ...

    def free(self, buffer: Allocation) -> None: ...

    def during(self, span: Span) -> _During:
        return _During(self, span)


class _During:
    """Begins and ends a span. Every copy uses one, and `contextmanager` is several times slower."""

    def __init__(self, listener: Listener, span: Span) -> None:
        self._listener, self._span = listener, span

    def __enter__(self) -> None:
        self._listener.begin(self._span)

    def __exit__(self, *error: object) -> None:
        self._listener.end(self._span)


class Listeners(Listener):
    """Forwards events to several listeners. `end` goes in reverse order, so their spans nest."""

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
