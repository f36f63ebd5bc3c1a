"""Works out what a kernel does with the value of each atomic or volatile read.

Race detection needs this to tell a poll, which is meant to meet a write, from a read of data.
"""

from __future__ import annotations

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


def _is_atomic(op: WaveOp) -> bool:
    """Volatile accesses count too."""
    return op.name.startswith(("load", "store", "atomic")) and op.imms[memory.SCOPE] != memory.PLAIN


def _operation(op: WaveOp) -> str:
    verb = op.name.partition("_")[0]
    return memory.OPERATIONS[op.imms[memory.OPERATION]] if verb == "atomic" else verb


def _address(sources: Sources, op: WaveOp) -> tuple[Reg, int]:
    return sources.first_alike(op.ins[0]), op.imms[memory.DISPLACEMENT]


def _add(op: WaveOp, role: Role) -> None:
    op.imms[memory.ROLES] |= role


def assign(
    code: Code, sources: Sources, live: set[Reg], loops: Sequence[LoopBody], is_kernel: bool
) -> None:
    atomics = list(filter(_is_atomic, operations(code)))
    for swap in [op for op in atomics if _operation(op) == "cmpxchg"]:
        atomics += _initial_loads(code, sources, swap)
    reads = [op for op in atomics if op.outs]
    for loop in loops:
        _assign_in_loop(loop, sources, reads)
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


def _initial_loads(code: Code, sources: Sources, swap: WaveOp) -> Iterator[WaveOp]:
    """The load that starts a compare-and-swap loop is a poll: a stale value only costs a retry."""
    for reg in sources.of(swap.ins[2 + len(swap.outs) :]):
        load = code.made_by(reg, "load_flat", "load_lds")
        if load and _address(sources, load) == _address(sources, swap):
            load.imms[memory.SCOPE] = max(load.imms[memory.SCOPE], swap.imms[memory.SCOPE])
            _add(load, Role.POLL)
            yield load


def _assign_in_loop(loop: LoopBody, sources: Sources, all_reads: Sequence[WaveOp]) -> None:
    reads = [op for op in loop.ops if op.outs and _is_atomic(op)]
    if not reads and all(op.name != "call" for op in loop.ops):
        return
    for branch in loop.exits:
        # A polled value may also get here through memory or a call, which only a launch can tell.
        branch.imms[1:] = [1]
    varying = {reg for op in loop.ops for reg in op.outs}
    for read in reads:
        address = sources.of(read.ins[:1])
        if loop.moves_on(read, address):
            continue
        _add(read, Role.REPEATS | Role.GUARD if varying.isdisjoint(address) else Role.REPEATS)
        if loop.deciding.isdisjoint(read.outs):
            continue
        # The optimiser, or the source itself, often makes the first try before the loop.
        for other in all_reads:
            is_a_try = _address(sources, other) == _address(
                sources, read
            ) or not address.isdisjoint(other.outs)
            if is_a_try and _operation(other) == _operation(read):
                _add(other, Role.POLL)
