"""Works out what a kernel does with the value of each atomic or volatile read.

Race detection needs this to tell a poll, which is meant to meet a write, from a read of data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntFlag

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.analysis import Sources, operations
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp
from pytest_kernels.emulator.lower.loops import LoopBody

_COMPARISONS = ("eq", "ne", "ult", "uge", "slt", "sge")
_WITH_IDENTITY_0 = ("add", "sub", "or", "xor")


class Role(IntFlag):
    """core/races/touch.h defines each of these."""

    USED = 1
    TESTED = 2
    GUARD = 4
    POLL = 8
    REPEATS = 16
    ONLY_READS = 32
    TAKES = 64
    VALIDATED = 128
    WRITES_BACK = 256
    COMBINED = 512
    SCALAR = 1024
    WIDENED = 2048  # defined in core/ops/access_races.cpp


def _is_atomic(op: WaveOp) -> bool:
    """Volatile accesses count too."""
    return op.name.startswith(("load", "store", "atomic")) and op.imms[memory.SCOPE] != memory.PLAIN


def _operation(op: WaveOp) -> str:
    verb = op.name.partition("_")[0]
    return memory.OPERATIONS[op.imms[memory.OPERATION]] if verb == "atomic" else verb


def _address(sources: Sources, op: WaveOp) -> tuple[Reg, int]:
    return sources.first_alike(op.ins[0]), op.imms[memory.DISPLACEMENT]


def _add(op: WaveOp, role: Role) -> None:
    op.imms[memory.ROLES] = int(op.imms[memory.ROLES]) | int(role)


def assign(
    code: Code, sources: Sources, live: set[Reg], loops: Sequence[LoopBody], is_kernel: bool
) -> None:
    atomics = list(filter(_is_atomic, operations(code)))
    for swap in [op for op in atomics if _operation(op) == "cmpxchg" and live & {*op.outs}]:
        atomics += _initial_loads(code, sources, swap)
    reads = [op for op in atomics if op.outs]
    tries = {each for loop in loops for each in _assign_in_loop(loop, sources)}
    # The optimiser, or the source itself, often makes the first try before the loop.
    keys = {op: (_operation(op), _address(sources, op)) for op in reads}
    for read, role in tries:
        address = sources.of_address(read)
        for other, key in keys.items():
            is_a_try = key[1] == keys[read][1] or not address.isdisjoint(other.outs)
            if is_a_try and key[0] == keys[read][0]:
                _add(other, role)
    if not reads:
        return
    comparisons = (op for op in operations(code) if op.name[:-2] in _COMPARISONS)
    tested = sources.of(reg for op in comparisons for reg in op.ins)
    written = {_address(sources, op) for op in atomics if _operation(op) != "load"}
    for op in reads:
        operation, is_tested = _operation(op), not tested.isdisjoint(op.outs)
        adds_zero = operation in _WITH_IDENTITY_0 and {*map(code.literals.get, op.ins[2:])} == {0}
        holds = {
            Role.USED: not live.isdisjoint(op.outs),
            Role.TESTED: is_tested,
            Role.GUARD: _address(sources, op) in written,
            Role.REPEATS: not is_kernel,
            # A swap that succeeds returns a constant, so no launch would show its caller's retry.
            Role.POLL: not is_kernel and operation == "cmpxchg",
            Role.ONLY_READS: operation == "load" or adds_zero,
            Role.TAKES: operation == "xchg" and not is_tested and not live.isdisjoint(op.outs),
        }
        for role in filter(holds.get, holds):
            _add(op, role)
    _assign_write_backs(sources, live, atomics)


def uses_atomic_result(code: Code) -> bool:
    return any(_is_atomic(op) and op.imms[memory.ROLES] & Role.USED for op in operations(code))


def _assign_write_backs(sources: Sources, live: set[Reg], atomics: Sequence[WaveOp]) -> None:
    """An atomic store of `atomic_load(p) + 1` loses updates just as a plain one does."""
    data_reads: dict[tuple[Reg, int], list[Reg]] = defaultdict(list)
    for op in atomics:
        if op.imms[memory.ROLES] & (Role.ONLY_READS | Role.POLL) == Role.ONLY_READS:
            data_reads[_address(sources, op)] += op.outs
    for op in atomics:
        is_store = _operation(op) in ("store", "xchg") and live.isdisjoint(op.outs)
        if is_store and op.imms[memory.SCOPE] != memory.VOLATILE:
            read = data_reads.get(_address(sources, op))
            if read and not sources.of(op.ins[2:]).isdisjoint(read):
                _add(op, Role.WRITES_BACK)


def _initial_loads(code: Code, sources: Sources, swap: WaveOp) -> Iterator[WaveOp]:
    """The load that starts a compare-and-swap loop is a poll: a stale value only costs a retry."""
    for reg in sources.of(swap.ins[2 + len(swap.outs) :]):
        load = code.made_by(reg, "load_flat", "load_lds")
        if load and _address(sources, load) == _address(sources, swap):
            load.imms[memory.SCOPE] = max(load.imms[memory.SCOPE], swap.imms[memory.SCOPE])
            _add(load, Role.POLL)
            yield load


def _assign_in_loop(loop: LoopBody, sources: Sources) -> Iterator[tuple[WaveOp, Role]]:
    """Yields each read that the loop retries, and the role of its tries."""
    reads = [op for op in loop.ops if op.outs and _is_atomic(op)]
    if not reads and all(op.name != "call" for op in loop.ops):
        return
    for branch in loop.exits:
        # A polled value may also get here through memory or a call, which only a launch can tell.
        branch.imms[1:] = [1]
    varying = {reg for op in loop.ops for reg in op.outs}
    polls = []
    for read in reads:
        address = sources.of_address(read)
        if loop.moves_on(read, address):
            continue
        role = Role.VALIDATED if loop.follows_links(read, address) else Role.POLL
        if role == Role.POLL:
            _add(read, Role.REPEATS | Role.GUARD if varying.isdisjoint(address) else Role.REPEATS)
            if loop.deciding.isdisjoint(read.outs):
                continue
            polls.append(read)
        yield read, role
    # A sequence lock reads its data between two polls of one counter, and retries if they differ.
    by_address = defaultdict(list)
    for poll in polls:
        by_address[_address(sources, poll)].append(poll)
    for first, *_, last in (each for each in by_address.values() if len(each) > 1):
        for read in reads[reads.index(first) + 1 : reads.index(last)]:
            _add(read, Role.VALIDATED)
