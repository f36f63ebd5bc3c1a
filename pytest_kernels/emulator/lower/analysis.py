"""Passes over a function's operations that follow values back to their sources."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pytest_kernels.emulator.lower import memory
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp

_EDGES = ("branch", "return")
_COMPARISONS = ("eq", "ne", "ult", "uge", "slt", "sge")


def needs(op: WaveOp) -> list[Reg]:
    """The registers that an operation needs even if its results are unused."""
    return [] if op.removable or op.name == "loop" else op.ins[:1] if op.name in _EDGES else op.ins


class Sources:
    def __init__(self, code: Code) -> None:
        self._direct: dict[Reg, list[Reg]] = defaultdict(list)
        for op in operations(code):
            if op.name in _EDGES:
                for phi, source in zip(op.outs, op.ins[1:], strict=True):
                    self._direct[phi].append(source)
            elif op.removable:
                self._direct.update(dict.fromkeys(op.outs, op.ins))

    def of(self, roots: Iterable[Reg]) -> set[Reg]:
        """`roots` and every register that they are computed from, stopping at loads and calls."""
        found = set(roots)
        pending = list(found)
        while pending:
            for source in self._direct.get(pending.pop(), ()):
                if source not in found:
                    found.add(source)
                    pending.append(source)
        return found


def operations(code: Code) -> Iterator[WaveOp]:
    return (op for block in code.blocks for op in block)


def remove_unused(code: Code, sources: Sources, results: Iterable[Reg]) -> set[Reg]:
    """Remove operations and phi moves whose results are unused. Returns the live registers."""
    live = sources.of([*results, *(reg for op in operations(code) for reg in needs(op))])
    for block in code.blocks:
        block[:] = [op for op in block if not op.removable or not live.isdisjoint(op.outs)]
        for op in block:
            if op.name in _EDGES:
                moves = [move for move in zip(op.outs, op.ins[1:], strict=True) if move[0] in live]
                op.outs, op.ins[1:] = [to for to, _ in moves], [source for _, source in moves]
    return live


def classify_atomics(code: Code, sources: Sources, live: set[Reg]) -> None:
    """Record whether each load's or atomic's result is used or compared, for race detection."""
    accesses = [op for op in operations(code) if op.name.startswith(("load", "atomic"))]
    if all(op.imms[memory.SCOPE] == memory.PLAIN for op in accesses):
        return
    comparisons = (op for op in operations(code) if op.name[:-2] in _COMPARISONS)
    tested = sources.of(reg for op in comparisons for reg in op.ins)
    for op in accesses:
        op.imms[memory.IS_USED] = not live.isdisjoint(op.outs)
        op.imms[memory.IS_TESTED] = not tested.isdisjoint(op.outs)
        if op.name[0] == "a" and memory.OPERATIONS[op.imms[memory.OPERATION]] == "cmpxchg":
            _make_initial_load_atomic(code, sources, op)


def _make_initial_load_atomic(code: Code, sources: Sources, swap: WaveOp) -> None:
    """Give the plain load that starts a compare-and-swap loop the scope of the swap.

    That load is not a race, because a stale value only costs a retry.
    """
    for reg in sources.of(swap.ins[2 + len(swap.outs) :]):
        load = code.made_by(reg, "load_flat", "load_lds")
        if load and (load.ins[0], load.imms[0]) == (swap.ins[0], swap.imms[0]):
            load.imms[memory.SCOPE] = max(load.imms[memory.SCOPE], swap.imms[memory.SCOPE])
