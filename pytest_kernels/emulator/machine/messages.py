"""Formats the core's findings as error messages."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from pytest_kernels.cxx.find import SUFFIXES, is_assembly
from pytest_kernels.cxx.lines import source_text
from pytest_kernels.device import markers
from pytest_kernels.device.launch import Dim3
from pytest_kernels.emulator.machine import native, wait_messages
from pytest_kernels.emulator.machine.reports import (
    Event,
    Finding,
    LaunchRecord,
    Spot,
    in_padding,
    overrun,
    with_offset,
)
from pytest_kernels.findings import KernelFault, NotEmulated, SourceLine

_WARP_LANES = 32
_USES = {
    **dict.fromkeys(("branch", "retry"), "decides a branch"),
    "address": "is used as an address",
    "call": "is called",
    "size": "is the size of an allocation",
    "compare": "decides a compare-and-swap",
    "mbarrier": "is an mbarrier's count or phase",
    "mask": "is used as a mask of lanes",
    "barrier": "is a barrier's number or count of threads",
}
_ORIGINS = {
    "divide": "the value comes from a division by zero, or from a loop whose step is zero",
    "wmma": "the value comes from a WMMA operand that differs between the halves of the wave; "
    "on gfx11, lanes 16 to 31 must repeat A and B of lanes 0 to 15",
    "lane": "the value comes from a lane that is inactive or holds no thread",
    "shuffle": "the value comes from a lane that is outside the shuffle's mask or has exited",
}
_NO_ORIGIN = (
    "the value comes from a variable that was never set, "
    "or from an index past the end of a local array"
)
_UNSET_REGISTER = "the value comes from a register that nothing had written in that lane"
_RACES = {
    "lanes": "two lanes write different values to the same address in one instruction",
    "block-scope": "the accesses are in different blocks, but at least one has only block scope",
    "wave-scope": "the accesses are in different waves, but at least one has only wave scope",
    "lost-update": "a stored value is computed from this location, so an update can be lost; "
    "use one atomic operation, or let one thread store",
    "no-release": "the second thread waited for the first, but no fence that reaches the second "
    "lies between the first access and the signal",
    "no-acquire": "the second thread waited for the first, but has no fence after its wait that "
    "reaches the first",
}
_ADD_SYNCWARP = (
    "the lanes of a warp do not run in lockstep, and shuffles and votes do not order memory; "
    "add `__syncwarp()` between the accesses"
)
# The fields are the halves of the finding's amount.
_DIVERGENCES = {
    "lanes": "lanes that missed the first barrier reached the second",
    "waves": "waves of one block wait at different barriers",
    "own-mask": "the calling lane is not in its mask, {0:#010x}",
    "masks": "the first lane's mask, {0:#010x}, names the second, whose mask is {1:#010x}",
    "operations": "the first lane's mask, {0:#010x}, names the second, "
    "which waits at another operation",
    "skipped": "the first lane's mask, {0:#010x}, names the second, "
    "which goes on without the operation",
    "aligned": "lanes of one warp wait at different barriers, or in different calls or iterations",
    "whole-warp": "a matrix instruction needs all 32 lanes, but only {0:#010x} execute it",
    "thread-counts": "one barrier is given the thread counts {0} and {1}",
    "operands": "barrier {0} is given {1} threads; "
    "barriers are numbered from 0 to 15, and a count is a positive multiple of 32",
}
# What is missing, by the role that the core gives a `cp.async`.
_COPY_WAITS = {
    "copy": "the copying thread needs a `cp.async.wait_group` that covers the copy's group, and "
    "any other thread a barrier after that; or wait at an mbarrier that tracks the copy",
    "awaited-copy": "a thread has waited for the copy, but no barrier lies between its wait and "
    "this access; wait first and then call `__syncthreads()`, or wait at the copy's mbarrier",
}
_SHOWN_ROLES = {"retry": "branch", "awaited-copy": "copy", "early-read": "read", "overrun": "read"}
# The kind of finding that each kind of note in a checked kernel gives.
_CHECKED_KINDS = {
    markers.SUBSCRIPT: "out-of-bounds",
    markers.UNREACHABLE: "trap",
    "uninitialized": "uninitialized",
}
_UNORDERED_BLOCKS = (
    "nothing orders these accesses; to order two blocks, the first needs a fence and then an "
    "atomic write, and the second an atomic read and then a fence"
)
_UNCOUNTED = (
    "the compiler may merge or move those, so the wait may not cover this load; "
    "count only the accesses that are in assembly or directly to LDS"
)
_FALSE_ASSUMPTION = (
    "if your code has no such assumption, the compiler inferred it from undefined behaviour: "
    "a missing return, an uninitialized argument, a loop that never ends, "
    "or a wait on a flag that is not atomic or volatile"
)


# The rows of a message's table hold a role, a line, who executed it, and its text.
Row = tuple[str, str, str, str]


def rows_of(role: str, who: str, lines: Sequence[SourceLine]) -> list[Row]:
    """The rows for a line and its callers."""
    first, *callers = lines or [SourceLine("?", 0)]
    # A caller that appears more than once is template or recursion boilerplate, so omit it.
    callers = [at for at in callers if callers.count(at) == 1]
    rows = [(role, str(first), who, source_text(first))]
    for inner, at in pairwise([first, *callers]):
        is_compiled = is_assembly(Path(inner.path)) and Path(at.path).suffix in SUFFIXES
        relation = f"which is {'compiled' if is_compiled else 'called'} from"
        rows.append(("", str(at), relation, source_text(at)))
    return rows


def launch_rows(launch: LaunchRecord) -> list[Row]:
    lines = launch.host_lines()
    return rows_of("", "which is launched from", lines) if lines else []


def layout(headline: str, rows: Sequence[Row], remarks: Iterable[str]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n  ".join([headline, *table, *remarks])


def size_words(size: int) -> str:
    return "1 byte" if size == 1 else f"{size} bytes"


def address_words(address: int) -> str:
    is_null = 0 <= address < 1 << 16 or address == 0xFFFFFFFF
    return (
        "a null pointer" if is_null else f"address {address % (1 << 64):#x}, outside every buffer"
    )


def _coordinates(index: int, shape: Dim3) -> str:
    return f"({index % shape[0]}, {index // shape[0] % shape[1]}, {index // shape[0] // shape[1]})"


class FindingMessage:
    def __init__(self, finding: Finding) -> None:
        self.kind, self._cause, self._events, self._spot, self._buffer, self._amount = finding
        self._note = ""
        if self.kind == "note":
            self.kind, self._note = self._launch().kernel.program.notes[self._amount]
        elif self._events and self._events[0].role == "noted" and self._spot:
            role, self._note = self._launch(0).kernel.program.notes[self._spot.label]
            self._events = [self._events[0]._replace(role=role), *self._events[1:]]
        elif self._events and self._events[0].role in _COPY_WAITS:
            self.kind = "missing-wait"
        elif self._events and self._events[0].role == "overrun":
            self.kind = "out-of-bounds"
        # Whether this is a failed check, or the use of a value that a check made undefined.
        self.is_from_check = bool(self._note) and self.kind in _CHECKED_KINDS
        self.is_unexplained = self.kind == "uninitialized" and len(self._events) == 1
        self.is_uncounted_wait = self.kind == "not-emulated" and self._events[0].role == "load"
        self.kind = _CHECKED_KINDS.get(self.kind, self.kind)

    @property
    def lines(self) -> list[SourceLine]:
        cited = ((*self._lines(event), *event.launch.host_lines()) for event in self._events)
        return [at for lines in (*cited, self._freed_at()) for at in lines]

    def _freed_at(self) -> Sequence[SourceLine]:
        return self._buffer.freed_at() if self._buffer and self.kind == "use-after-free" else ()

    @property
    def launch(self) -> LaunchRecord:
        return self._launch()

    @property
    def is_unmodelled(self) -> bool:
        return self.kind == "not-emulated" and not self.is_timeout

    @property
    def is_timeout(self) -> bool:
        return self._cause == "timeout"

    def error(
        self, detail: str = "", more_rows: Sequence[Row] = (), more_lines: Sequence[SourceLine] = ()
    ) -> KernelFault | NotEmulated:
        """`detail` is what a failed assertion printed, or the element that is undefined."""
        headline, *remarks = getattr(self, "_" + self.kind.replace("-", "_"))(detail)
        message = layout(headline + self._in_block(), [*self._rows(), *more_rows], remarks)
        if self.kind == "not-emulated":
            return NotEmulated(message)
        return KernelFault(self.kind, message, [*self.lines, *more_lines])

    def _in_block(self) -> str:
        return f", in block {self._block(self._events[0])}" if self._is_one_block() else ""

    def _rows(self) -> list[Row]:
        rows = []
        for event, following in zip(self._events, [*self._events[1:], None], strict=False):
            role = _SHOWN_ROLES.get(event.role, event.role)
            rows += rows_of(role, self._who(event), self._lines(event))
            if following is None or following.launch.number != event.launch.number:
                rows += launch_rows(event.launch)
        return rows + (rows_of("freed", "", freed) if (freed := self._freed_at()) else [])

    def _launch(self, event: int = -1) -> LaunchRecord:
        return self._events[event].launch

    def _lines(self, event: Event) -> list[SourceLine]:
        return event.launch.kernel.lines(event.site)

    def _block(self, event: Event) -> str:
        return _coordinates(event.block, event.launch.grid)

    def _is_one_block(self) -> bool:
        is_exact = all(event.thread != native.ANY_THREAD for event in self._events)
        return is_exact and len({(each.launch.number, each.block) for each in self._events}) == 1

    def _who(self, event: Event) -> str:
        if event.thread == native.ANY_THREAD:
            return ""
        who = f"thread {_coordinates(event.thread, event.launch.block)}"
        if not self._is_one_block():
            who = f"block {self._block(event)} {who}"
        is_one_launch = len({each.launch.number for each in self._events}) == 1
        return who if is_one_launch else f"launch {event.launch.number} {who}"

    def _region(self, spot: Spot) -> str:
        space, label, _, _ = spot
        program = self._launch(0).kernel.program
        if program.sets_exec and space in (native.LDS, native.PRIVATE):
            return "LDS" if space == native.LDS else "the thread's scratch memory"
        if space == native.LDS:
            return f"LDS `{program.lds_arrays[label][0]}`"
        if space == native.PRIVATE:
            name = program.stack_slots[label]
            return f"local `{name}`" if name else "a local array"
        assert self._buffer
        return self._buffer.title()

    def _where(self) -> str:
        assert self._spot
        space, _, offset, _ = self._spot
        if space == native.NOWHERE:
            return address_words(offset)
        return with_offset(self._region(self._spot), offset)

    def _access(self) -> str:
        return f"{self._events[0].role} of {size_words(self._amount)}"

    def _is_padding(self) -> bool:
        assert self._spot
        buffer = self._buffer
        return buffer is not None and self._spot.offset % buffer.pitch >= buffer.row_bytes

    def _is_one_warp(self) -> bool:
        if self._launch().kernel.program.lockstep or not self._is_one_block():
            return False
        return len({event.thread // _WARP_LANES for event in self._events}) == 1

    def _race(self, _: str) -> list[str]:
        if self._cause in _RACES:
            why = _RACES[self._cause]
        elif self._is_one_warp():
            why = _ADD_SYNCWARP
        elif self._is_one_block():
            why = "no barrier lies between them"
        else:
            why = _UNORDERED_BLOCKS
        remarks, roles = [why], {event.role for event in self._events}
        if self._cause in ("no-release", "no-acquire") and self._is_one_warp():
            remarks.append("they are lanes of one warp, so a `__syncwarp()` would order them too")
        elif self._cause == "volatile":
            remarks.append("`volatile` orders nothing; only a poll may read beside a write")
        elif self._cause == "unordered" and roles == {"read", "atomic"}:
            remarks.append("if a stale value does no harm, make the read atomic or volatile")
        return [f"race on {self._where()}", *remarks]

    def _out_of_bounds(self, _: str) -> list[str]:
        if not self._spot:
            return f"out-of-bounds {self._note}".splitlines()
        space, _label, offset, extent = self._spot
        if self._note:
            name, _, type_ = self._note.partition("\n")
            headline = f"out-of-bounds subscript {offset}" + (f" in `{name}`" if name else "")
            if not type_:
                return [headline, "the subscripted pointer leaves the variable that it points into"]
            return [headline, f"the subscripted array has the type `{type_}`"]
        if self._events[0].role == "overrun":
            beyond = overrun(self._region(self._spot), offset, extent)
            return [f"out-of-bounds read at {self._where()}", f"{beyond}, and its value is used"]
        headline = f"out-of-bounds {self._access()} at {self._where()}"
        if space == native.NOWHERE:
            return [headline]
        region = self._region(self._spot)
        if self._cause == "padding":
            return [headline, in_padding(region)]
        return [headline, overrun(region, offset, extent)]

    def _use_after_free(self, _: str) -> list[str]:
        if self._spot and self._events[0].role == "free":
            return [f"use after free: a second free of {self._region(self._spot)}"]
        return [f"use after free: {self._access()} at {self._where()}"]

    def _bad_pointer(self, _: str) -> list[str]:
        if self._cause == "free":
            return [
                f"bad pointer: a free of {self._where()}",
                "a kernel can free only a pointer that `malloc` or `new` gave to a kernel",
            ]
        return [
            f"bad pointer: {self._access()} in pageable host memory",
            "a device can access only device, managed and pinned memory",
        ]

    def _misaligned(self, _: str) -> list[str]:
        headline = f"misaligned {self._events[0].role} at {self._where()}"
        return [headline, f"the accessed type needs an alignment of {self._amount} bytes"]

    def _input_modified(self, _: str) -> list[str]:
        return [f"write to the read-only {self._where()}"]

    def _uninitialized(self, element: str) -> list[str]:
        role = self._events[0].role
        if self._note:
            origin = f"the value comes from {self._note}"
        elif self._spot:
            why = "is padding between rows" if self._is_padding() else "nothing had written"
            # Past a limit, the reads of one line share the record of the first.
            such = "bytes such as " if self._events[0].thread == native.ANY_THREAD else ""
            origin = f"the value comes from {such}{self._where()}, which {why}"
        else:
            is_machine_code = self._launch().kernel.program.sets_exec
            origin = _ORIGINS.get(role, _UNSET_REGISTER if is_machine_code else _NO_ORIGIN)
        if self._cause == "output":
            return [f"uninitialized value stored in {element}", origin]
        return [f"uninitialized value {_USES[self._events[-1].role]}", origin]

    def _missing_wait(self, _: str) -> list[str]:
        if advice := _COPY_WAITS.get(self._events[0].role):
            verb = "written" if self._cause in ("source", "destination") else "read"
            copy = f"a `cp.async` {'from' if self._cause == 'source' else 'to'} it"
            return [
                f"missing wait: {self._where()} is {verb} while {copy} may be in flight",
                advice,
            ]
        if (program := self._launch().kernel.program).sets_exec:
            roles, where = [event.role for event in self._events], self._spot and self._where()
            return wait_messages.describe(self._cause, roles, self._amount, where, program.notes)
        if not self._spot:
            wait = f"`s_waitcnt {self._cause}({self._amount})`"
            return [
                "missing wait: a register is used while its load may still be in flight",
                f"the compiler does not wait for loads in assembly; put {wait} before the use",
            ]
        when = "before the use" if self._cause == "own-wave" else "before the barrier or signal"
        return [
            f"missing wait: {self._where()} is used while a load to it may still be in flight",
            f"the loading wave needs an `s_waitcnt vmcnt` that covers the load, {when}",
        ]

    def _barrier_divergence(self, _: str) -> list[str]:
        return [
            "barrier divergence",
            self._note or _DIVERGENCES[self._cause].format(*self._halves()),
        ]

    def _halves(self) -> tuple[int, int]:
        return self._amount & 0xFFFFFFFF, self._amount >> 32 & 0xFFFFFFFF

    def _hang(self, _: str) -> list[str]:
        launch = self._launch()
        if self._cause == "endless":
            return ["hang", "the values that decide when this loop ends have repeated"]
        if self._cause == "no-signal":
            return ["hang", "the wave waits at a split barrier that it has not signalled"]
        if self._cause == "barrier":
            why = "the first barrier waits for {} threads, but only {} can arrive"
            return ["hang", why.format(*self._halves())]
        remarks = ["no wave can change the values that these threads are waiting for"]
        if self._amount:
            remarks.append(
                f"{self._amount} more blocks cannot start: "
                f"the emulated GPU holds only {launch.resident_blocks} blocks "
                "of this kernel at once"
            )
        return ["hang", *remarks]

    def _trap(self, printed: str) -> list[str]:
        if "assertion" in printed.lower():
            return ["trap: an assertion failed", printed.strip().splitlines()[0]]
        remarks = [_FALSE_ASSUMPTION] if "assumption" in self._note else []
        return [f"trap: {self._note}", *remarks, *printed.strip().splitlines()[:1]]

    def _bad_launch(self, _: str) -> list[str]:
        return [f"bad launch: {self._note}"]

    def _not_emulated(self, _: str) -> list[str]:
        if self.is_timeout:
            launch = self._launch()
            return [
                f"too slow to emulate: still running after {launch.timeout:g} s",
                f"{self._amount} of {math.prod(launch.grid)} blocks had finished, and no deadlock "
                "was seen; unless this loop is endless, raise --kernel-timeout",
            ]
        if self.is_uncounted_wait:
            return [
                "not emulated: a wait whose count includes accesses by the compiler",
                _UNCOUNTED,
            ]
        return [f"not emulated: {self._note or f'calls nested {self._amount} deep'}"]
