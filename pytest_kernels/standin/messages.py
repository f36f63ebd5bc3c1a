"""Words the findings that involve host code, or more than one piece of work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_kernels.emulator.machine.messages import (
    Row,
    address_words,
    launch_rows,
    layout,
    rows_of,
    size_words,
)
from pytest_kernels.emulator.machine.reports import BufferRecord, LaunchRecord
from pytest_kernels.findings import KernelFault, SourceLine

_ORDER_STREAMS = (
    "nothing orders these streams; record an event after the first access, "
    "and make the second stream wait for it"
)
_ORDER_NODES = (
    "no path of the graph orders these nodes; add an edge between them, "
    "or in a capture make one stream wait for an event of the other"
)
_ORDER_HOST = (
    "the host has not waited for that work; synchronise with its stream, "
    "or with an event that follows it"
)
_NULL_STREAM = "the null stream"
_UNWATCHED = "some accesses of host code were not checked for races, because "
# Notes, by the causes in library/watch/protection.cpp.
UNWATCHED = {
    "steps": f"{_UNWATCHED}it made very many on pages that a device was also using",
    "shared": f"{_UNWATCHED}registered memory shares a page with other data; align it to pages",
    "mappings": f"{_UNWATCHED}devices were using too many scattered pages",
}


@dataclass(frozen=True)
class Side:
    """One access that a finding cites."""

    role: str
    # "kernel", "copy", "fill", "allocation", "free" or "host".
    what: str
    lines: Sequence[SourceLine]
    launch: LaunchRecord | None = None
    stream: str = ""
    # The number of the graph that it is a node of, or 0.
    graph: int = 0

    def rows(self) -> list[Row]:
        who = f"launch {self.launch.number}" if self.launch else f"the {self.what}"
        role = self.what if self.what in ("allocation", "free") else self.role
        rows = rows_of(role, f"{who} on {self.stream}" if self.stream else who, self.lines)
        return rows + (launch_rows(self.launch) if self.launch else [])

    def cited(self) -> list[SourceLine]:
        return [*self.lines, *(self.launch.host_lines() if self.launch else ())]


def _fault(
    kind: str, headline: str, sides: Sequence[Side], buffer: BufferRecord | None, *remarks: str
) -> KernelFault:
    rows = [row for side in sides for row in side.rows()]
    lines = [at for side in sides for at in side.cited()]
    if buffer and kind == "use-after-free" and (freed := buffer.freed_at()):
        rows, lines = [*rows, *rows_of("freed", "", freed)], [*lines, *freed]
    return KernelFault(kind, layout(headline, rows, remarks), lines)


def race(first: Side, second: Side, buffer: BufferRecord, offset: int) -> KernelFault:
    where, sides = buffer.at(offset), [first, second]
    if first.graph and first.graph == second.graph and first.stream != second.stream:
        kind = "use-after-free" if second.what == "free" else "race"
        headline = f"race on {where}" if kind == "race" else f"use after free: {where}"
        return _fault(kind, headline, sides, None, _ORDER_NODES)
    if second.what == "free":
        remark = "the free's stream does not wait for that access, which may therefore come later"
        return _fault("use-after-free", f"use after free: {where}", sides, None, remark)
    if first.what == "allocation":
        remark = "the memory exists only once the allocation's stream has got that far"
    elif (
        first.what == second.what == "copy"
        and first.lines == second.lines
        and first.stream == second.stream
    ):
        remark = "the copy's source and destination overlap"
        return _fault("race", f"race on {where}", sides, None, remark)
    else:
        remark = _ORDER_HOST if second.what == "host" else _ORDER_STREAMS
    return _fault("race", f"race on {where}", sides, None, remark, *_stream_rules(first, second))


def _stream_rules(first: Side, second: Side) -> Iterator[str]:
    """The rules of default streams that a program with this race may have overlooked."""
    if first.stream.startswith(_NULL_STREAM) and first.what in ("fill", "copy"):
        yield "even without `Async`, a fill or a copy between device buffers may return early"
    if second.what == "host":
        return
    if first.stream.startswith(_NULL_STREAM) or second.stream.startswith(_NULL_STREAM):
        yield "a null stream is not ordered with non-blocking streams, or with other devices"
    elif first.stream == second.stream == "a thread's default stream":
        yield "each thread has a default stream of its own"


def bad_access(
    kind: str, side: Side, buffer: BufferRecord | None, offset: int, size: int
) -> KernelFault:
    """A finding about a transfer, a free or the host. With no buffer, `offset` is an address."""
    where = buffer.at(offset) if buffer else address_words(offset)
    access = f"{side.role} of {size_words(size)}" if size else side.role
    remarks = []
    if kind == "use-after-free":
        is_free = buffer and side.what == "free"
        what = (
            f"a second free of {buffer.title()}" if buffer and is_free else f"{access} at {where}"
        )
        headline = f"use after free: {what}"
    elif kind == "input-modified":
        headline = f"write to the read-only {where}"
    elif kind == "bad-pointer" and buffer:
        headline = f"bad pointer: host code makes a {access} at {where}"
        remarks = ["the host cannot access device memory; copy it, or use managed or pinned memory"]
    elif kind == "bad-pointer":
        headline = f"bad pointer: a {side.what} of pageable host memory"
        remarks = ["a device can access only device, managed and pinned memory"]
    else:
        headline = f"out-of-bounds {access} at {where}"
        remarks = [buffer.overrun(offset)] if buffer else []
    return _fault(kind, headline, [side], buffer, *remarks)


def no_peer_access(side: Side, buffer: BufferRecord, device: int, owner: int) -> KernelFault:
    headline = f"bad pointer: a kernel on device {device} accesses {buffer.title()}"
    remark = f"that memory is on device {owner}, and peer access to it is not enabled"
    return _fault("bad-pointer", headline, [side], None, remark)


def endless_wait(lines: Sequence[SourceLine]) -> KernelFault:
    headline = "hang: a stream waits for a value in memory"
    remark = "no work or thread is left that could write that value"
    return KernelFault("hang", layout(headline, rows_of("wait", "", lines), [remark]), lines)


def callback_waits(lines: Sequence[SourceLine]) -> KernelFault:
    headline = "hang: a callback waits for work that cannot end until the callback returns"
    remark = "a callback must not call the runtime; a free, or a copy without `Async`, also waits"
    return KernelFault("hang", layout(headline, rows_of("wait", "", lines), [remark]), lines)


def host_overrun(buffer: BufferRecord, offset: int, freed: Sequence[SourceLine]) -> KernelFault:
    headline = f"out-of-bounds write by host code at {buffer.at(offset)}"
    remarks = [buffer.overrun(offset), "the write came before this free, and its line is not known"]
    message = layout(headline, rows_of("free", "", freed), remarks)
    return KernelFault("out-of-bounds", message, freed)


def unread_error(
    kernel: str, reason: str, launched: Sequence[SourceLine], replaced: Sequence[SourceLine] | None
) -> KernelFault:
    """`replaced` is the call that replaced the launch's error, if one did."""
    rows = rows_of("launch", "", launched)
    remark = "the kernel did not run, and the program never asked for the error"
    if replaced is not None:
        rows += rows_of("next call", "", replaced)
        remark = (
            "the kernel did not run, and the next call replaced its error with success; "
            "ask for the last error right after a launch"
        )
    headline = f"bad-launch of {kernel}: {reason}"
    return KernelFault("bad-launch", layout(headline, rows, [remark]), launched)


def no_ir(origin: str, arch: str) -> str:
    return (
        f"{origin} has no embedded IR, which the emulator needs; compile and link it with the flags"
        f" that `pytest-kernels flags --arch {arch}` prints"
    )


def only_machine_code(origin: str, arch: str) -> str:
    return (
        f"the kernels of {origin} ran as machine code, since it has no embedded IR; for every"
        " check, and for findings that cite source lines, compile and link it with the flags that"
        f" `pytest-kernels flags --arch {arch}` prints"
    )


def no_lines(origin: str, arch: str) -> str:
    return (
        f"the PTX of {origin} has no source lines, so findings and waivers cannot name them; build"
        f" it with the flags that `pytest-kernels flags --arch {arch}` prints"
    )
