"""The back end for AMD and NVIDIA GPUs. It starts a new child process after a fault or a hang."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from pytest_kernels.backends.gpu import faults, host_functions
from pytest_kernels.backends.gpu.card_slots import CardSlot
from pytest_kernels.backends.gpu.child import Child
from pytest_kernels.backends.gpu.driver import Card, DriverError
from pytest_kernels.backends.gpu.guarded_buffer import GuardedBuffer
from pytest_kernels.backends.gpu.modules import Values, changes_of
from pytest_kernels.backends.gpu.session import Session
from pytest_kernels.backends.gpu.timing_lock import TimingLock
from pytest_kernels.backends.gpu.vendors import VENDORS
from pytest_kernels.backends.protocol import (
    Contents,
    Dispatch,
    HostCall,
    Layout,
    Memory,
    Outcome,
    Returned,
    with_pointers,
)
from pytest_kernels.build.builder import Builder
from pytest_kernels.device.program import HostFunction
from pytest_kernels.findings import (
    KernelFault,
    SetupError,
    SpecError,
    TooCostly,
    Waiver,
    covering_waivers,
)

_MOST_BYTES = 1 << 48
_OUT_OF_MEMORY = re.compile("out.?of.?memory", re.IGNORECASE)


class GpuMemory:
    def __init__(self, session: Session, buffer: GuardedBuffer, timing_lock: TimingLock) -> None:
        self.layout = buffer.layout
        self._session = session
        self._buffer = buffer
        self._timing_lock = timing_lock

    @property
    def address(self) -> int:
        self._check_not_lost()
        return self._buffer.address

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        self._check_not_lost()
        with self._timing_lock.take(), _kill_on_error(self._session.child):
            return self._session.read(self._buffer, index)

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        raise AssertionError("a GPU never reports an element as undefined")

    def free(self) -> None:
        self._session.release(self._buffer)

    def _check_not_lost(self) -> None:
        if not self._session.child.alive:
            raise SetupError(
                f"`{self.layout.name}` is lost: an earlier fault in this test discarded the GPU's"
                " memory. Only buffers that are created after the fault can be used."
            )


class GpuBackend:
    """`cards` all have the same target. The worker claims one of them until `close`."""

    def __init__(self, name: str, cards: Sequence[Card], builder: Builder) -> None:
        self.name = name
        self.target = cards[0].target
        self._builder = builder
        self._slot = CardSlot(cards)
        self._timing_lock = TimingLock(self._slot.card)
        self._session: Session | None = None
        self._values: Values = {}
        self._buffers = 0

    def allocate(self, layout: Layout, values: NDArray[Any] | None) -> GpuMemory:
        size = math.prod(layout.shape[:-1]) * (layout.shape[-1] + layout.pad)
        size *= layout.dtype.itemsize
        if size > _MOST_BYTES:
            raise SpecError(f"`{layout.name}` is too large: {size} bytes")
        session = self._open()
        self._buffers += 1
        try:
            buffer = GuardedBuffer(layout, values, salt=self._buffers)
            if buffer.is_sparse:
                self._slot.reserve_memory()
            with self._timing_lock.take(), _kill_on_error(session.child):
                session.place(buffer)
        except (MemoryError, SetupError) as error:
            kind = TooCostly if _OUT_OF_MEMORY.search(str(error)) else SetupError
            raise kind(f"cannot allocate `{layout.name}`, of {size} bytes: {error}") from None
        return GpuMemory(session, buffer, self._timing_lock)

    def launch(self, dispatch: Dispatch) -> Outcome:
        arguments = with_pointers(dispatch, (_address(each.memory) for each in dispatch.addresses))
        try:
            session = self._open()
            self._check_variables_not_lost(dispatch)
            with self._timing_lock.take(), _kill_on_error(session.child):
                seconds, found = session.launch(dispatch, arguments)
        except KernelFault as fault:
            seconds, found = None, [fault]
        return Outcome(frozenset(_waive(found, dispatch.waivers)), seconds)

    def expect_calls(self, function: HostFunction) -> None: ...

    def call(self, call: HostCall) -> Returned:
        arguments = with_pointers(call, (_address(each.memory) for each in call.addresses))
        try:
            session = self._open()
            with self._timing_lock.take(), _kill_on_error(session.child):
                reply, found = session.call(call, arguments)
        except KernelFault as fault:
            return Returned(None, waived=frozenset(_waive([fault], call.waivers)))
        host_functions.deliver(call, reply, self.target, self._builder)
        return Returned(reply.result, reply.error_name, frozenset(_waive(found, call.waivers)))

    def time(self, repeats: int) -> list[float]:
        """Replays the test `repeats` times with exclusive use of the card, and times each run."""
        session = self._open()
        with self._timing_lock.take(exclusive=True), _kill_on_error(session.child):
            return session.time(repeats)

    @contextlib.contextmanager
    def lend_card(self) -> Iterator[dict[str, str]]:
        """Lets a program use this worker's card. Yields the variables that select it."""
        with self._timing_lock.take():
            yield VENDORS[self.name].showing_only(self._slot.card.ordinal)

    def reset(self) -> None:
        self._values.clear()
        self._buffers = 0
        if self._session and self._session.child.alive:
            try:
                self._session.reset()
            except DriverError:
                self._session.child.kill()
        self._slot.release_memory()

    def close(self) -> None:
        if self._session:
            self._session.child.kill()
        self._timing_lock.close()
        self._slot.release()

    def _check_variables_not_lost(self, dispatch: Dispatch) -> None:
        """Fails if a fault discarded variables that a kernel wrote.

        They are not restored as `symbols=` values are, because they may point into lost buffers.
        """
        if changes_of(self._values, dispatch.instance).lost:
            raise SetupError(
                f"the device variables of {dispatch.instance.request.source.name} are lost:"
                " an earlier fault in this test discarded the GPU's memory"
            )

    def _open(self) -> Session:
        if self._session is None or not self._session.child.alive:
            child = Child(VENDORS[self.name].driver)
            with self._timing_lock.take(), _kill_on_error(child):
                child.call("open", self._slot.card.identity)
            for changes in self._values.values():
                changes.lost = changes.by_kernel
            self._session = Session(child, self._builder, self._values)
        return self._session


@contextlib.contextmanager
def _kill_on_error(child: Child) -> Iterator[None]:
    """Kills the child after any error but a finding, since it is unknown which steps it ran."""
    try:
        yield
    except KernelFault:
        raise
    except BaseException as error:
        child.kill()
        if isinstance(error, DriverError):
            raise faults.setup_error(error, child.stderr.take()) from None
        raise


def _address(memory: Memory) -> int:
    assert isinstance(memory, GpuMemory)
    return memory.address


def _waive(found: Sequence[KernelFault], waivers: Sequence[Waiver]) -> Iterator[Waiver]:
    """Yields the waivers that cover the findings, and raises the first finding that has none.

    A GPU seldom reports a line. A waiver for one line covers any finding of its kind without one.
    """
    for fault in found:
        covering = covering_waivers(waivers, fault.kind, fault.lines or None)
        if not covering:
            raise fault
        yield from covering
