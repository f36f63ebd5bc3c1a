"""Passes over a function's operations that follow values back to their sources."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from pytest_kernels.emulator.lower import flow
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp

EDGES = ("branch", "return")
ACROSS_LANES = (
    *("gather", "scatter", "first_active", "ballot", "rearrange"),
    *("warp_shuffle", "warp_vote", "warp_match", "warp_reduce", "barrier_votes"),
)
# Finding the cycles costs about this many searches of every register, and only large ones repay it.
_SEARCHES_BEFORE_CYCLES, _LARGE_CYCLE = 4, 64


def computes(op: WaveOp) -> bool:
    """Whether its results follow from its operands. A collective's do, although it must stay."""
    return op.removable or op.name in ACROSS_LANES


def needs(op: WaveOp) -> list[Reg]:
    """The registers that an operation needs even if its results are unused."""
    return [] if op.removable or op.name == "loop" else op.ins[:1] if op.name in EDGES else op.ins


class Sources:
    def __init__(self, code: Code, direct: dict[Reg, list[Reg]] | None = None) -> None:
        self._code = code
        self._direct = _direct_sources(code) if direct is None else direct
        self._of_addresses: dict[Reg, set[Reg]] = {}
        self._searched = 0
        self._of_cycles: dict[Reg, set[Reg]] = {}

    def of(self, roots: Iterable[Reg]) -> set[Reg]:
        """`roots` and every register that they are computed from, stopping at loads and calls."""
        is_searched_often = self._searched > _SEARCHES_BEFORE_CYCLES * len(self._direct)
        found = self._search(roots, self._cycles if is_searched_often else {})
        self._searched += len(found)
        return found

    def _search(self, roots: Iterable[Reg], cycles: Mapping[Reg, Reg]) -> set[Reg]:
        found = set(roots)
        pending = list(found)
        while pending:
            for source in self._direct.get(pending.pop(), ()):
                if source in found:
                    continue
                if source in cycles:
                    found |= self._of_cycle(cycles[source])
                else:
                    found.add(source)
                    pending.append(source)
        return found

    @cached_property
    def _cycles(self) -> dict[Reg, Reg]:
        """For each register in a large cycle, one that stands for the cycle.

        In machine code, a function that is called twice ties most registers into one.
        """
        direct = self._direct
        graph = {reg: [each for each in regs if each in direct] for reg, regs in direct.items()}
        large = (cycle for cycle in flow.components(graph) if len(cycle) >= _LARGE_CYCLE)
        return {reg: cycle[0] for cycle in large for reg in cycle}

    def _of_cycle(self, first: Reg) -> set[Reg]:
        if first not in self._of_cycles:
            self._of_cycles[first] = self._search([first], {})
        return self._of_cycles[first]

    def of_address(self, access: WaveOp) -> set[Reg]:
        """Cached, because each loop around an access asks again."""
        if (address := access.ins[0]) not in self._of_addresses:
            self._of_addresses[address] = self.of([address])
        return self._of_addresses[address]

    def without_conditions(self) -> Sources:
        """Leaves out the conditions of selects. In machine code, `exec` links nearly all values."""
        data = {
            reg: direct[1:] if self._code.made_by(reg, "select32", "select64") else direct
            for reg, direct in self._direct.items()
        }
        return Sources(self._code, data)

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


def _direct_sources(code: Code) -> dict[Reg, list[Reg]]:
    direct: dict[Reg, list[Reg]] = {}
    of_phis: dict[Reg, set[Reg]] = defaultdict(set)
    for op in operations(code):
        if op.name in EDGES:
            for phi, source in zip(op.outs, op.ins[1:], strict=True):
                of_phis[phi].add(source)
        elif computes(op):
            direct.update(dict.fromkeys(op.outs, op.ins))
    return direct | {phi: list(sources) for phi, sources in of_phis.items()}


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
