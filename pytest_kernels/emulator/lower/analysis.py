"""Passes over a function's operations that follow values back to their sources."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp

EDGES = ("branch", "return")
ACROSS_LANES = (
    *("gather", "scatter", "first_active", "ballot", "rearrange"),
    *("warp_shuffle", "warp_vote", "warp_match", "warp_reduce", "barrier_votes"),
)


def computes(op: WaveOp) -> bool:
    """Whether its results follow from its operands. A collective's do, although it must stay."""
    return op.removable or op.name in ACROSS_LANES


def needs(op: WaveOp) -> list[Reg]:
    """The registers that an operation needs even if its results are unused."""
    return [] if op.removable or op.name == "loop" else op.ins[:1] if op.name in EDGES else op.ins


class Sources:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._direct: dict[Reg, list[Reg]] = defaultdict(list)
        self._of_addresses: dict[Reg, set[Reg]] = {}
        for op in operations(code):
            if op.name in EDGES:
                for phi, source in zip(op.outs, op.ins[1:], strict=True):
                    self._direct[phi].append(source)
            elif computes(op):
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

    def of_address(self, access: WaveOp) -> set[Reg]:
        """Cached, because each loop around an access asks again."""
        if (address := access.ins[0]) not in self._of_addresses:
            self._of_addresses[address] = self.of([address])
        return self._of_addresses[address]

    def without_conditions(self) -> Sources:
        """Leaves out the conditions of selects. In machine code, `exec` links nearly all values."""
        data = copy.copy(self)
        data._of_addresses = {}
        data._direct = {
            reg: direct[1:] if self._code.made_by(reg, "select32", "select64") else direct
            for reg, direct in self._direct.items()
        }
        return data

    def reach(self, root: Reg, wanted: Collection[Reg]) -> bool:
        """Whether `of([root])` holds a wanted register. It looks at the nearest sources first."""
        found, queue = {root}, [root] if wanted else []
        for reg in queue:
            if reg in wanted:
                return True
            for source in self._direct.get(reg, ()):
                if source not in found:
                    found.add(source)
                    queue.append(source)
        return False

    def first_alike(self, reg: Reg) -> Reg:
        """The first register that the same operations compute from the same values."""
        return self._alike.get(reg, reg)

    @cached_property
    def _alike(self) -> dict[Reg, Reg]:
        alike: dict[Reg, Reg] = {}
        first: dict[tuple[object, ...], list[Reg]] = {}
        for op in (op for op in operations(self._code) if op.removable):
            key = (op.name, tuple(alike.get(reg, reg) for reg in op.ins), *op.imms)
            alike.update(zip(op.outs, first.setdefault(key, op.outs), strict=False))
        return alike


def operations(code: Code) -> Iterator[WaveOp]:
    return (op for block in code.blocks for op in block)


def remove_unused(code: Code, sources: Sources, results: Iterable[Reg]) -> set[Reg]:
    """Remove operations and phi moves whose results are unused. Returns the live registers."""
    live = sources.of([*results, *(reg for op in operations(code) for reg in needs(op))])
    for block in code.blocks:
        block[:] = [op for op in block if not op.removable or not live.isdisjoint(op.outs)]
        for op in block:
            if op.name in EDGES:
                moves = [move for move in zip(op.outs, op.ins[1:], strict=True) if move[0] in live]
                op.outs, op.ins[1:] = [to for to, _ in moves], [source for _, source in moves]
    return live
