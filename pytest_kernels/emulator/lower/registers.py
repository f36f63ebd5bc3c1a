"""Turns registers that may be assigned many times into wave registers that are defined once.

Blocks are lowered in order, so a block's predecessors are known except across a back edge. A phi is
made when a register is first read, and only where values from several edges can differ.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Generic, TypeVar

from pytest_kernels.emulator.lower.code import Reg, WaveOp
from pytest_kernels.emulator.lower.function import FunctionBuilder

Name = TypeVar("Name", bound=Hashable)


class Registers(Generic[Name]):
    """`assigned` holds, for each block, every register that it may assign.

    The entry block must have no predecessor.
    """

    def __init__(self, builder: FunctionBuilder, assigned: Mapping[str, Collection[Name]]) -> None:
        self._builder, self._code = builder, builder.code
        self.block = next(iter(builder.graph))
        labels = [node for node in builder.order if isinstance(node, str)]
        self._predecessors: dict[str, list[str]] = {label: [] for label in labels}
        self._assigners: dict[Name, set[str]] = defaultdict(set)
        for label in labels:
            for successor in dict.fromkeys(builder.graph[label]):
                self._predecessors[successor].append(label)
            for name in assigned[label]:
                self._assigners[name].add(label)
        self._dominators = self._find_dominators(labels)
        self._at_start: dict[str, dict[Name, Reg]] = defaultdict(dict)
        self._written: dict[str, dict[Name, Reg]] = defaultdict(dict)
        self._phis: dict[str, dict[Reg, tuple[Name, int]]] = defaultdict(dict)
        self._edges: list[tuple[str, str, WaveOp]] = []

    def read(self, name: Name, bits: int) -> Reg:
        """The register's value here. It is undefined on a path that has not assigned it."""
        return self._at_end(self.block, name, bits)

    def write(self, name: Name, value: Reg) -> None:
        assert self.block in self._assigners[name], name
        self._written[self.block][name] = value

    def branch(self, target: str, condition: Reg) -> None:
        """Nothing may be assigned in this block after its first branch."""
        self._edges.append(
            (self.block, target, self._builder.branch(self.block, target, condition))
        )

    def phis_of(self, label: str) -> list[Reg]:
        return list(self._phis[label])

    def connect(self) -> None:
        """Gives every phi its values, once all blocks are lowered. That may make more phis."""
        values: dict[WaveOp, dict[Reg, Reg]] = {branch: {} for _, _, branch in self._edges}
        is_complete = False
        while not is_complete:
            is_complete = True
            for source, target, branch in reversed(self._edges):
                for phi, (name, bits) in list(self._phis[target].items())[len(values[branch]) :]:
                    values[branch][phi], is_complete = self._at_end(source, name, bits), False
        for source, _, branch in self._edges:
            self._builder.assign_phis(source, branch, values[branch])

    def _find_dominators(self, labels: list[str]) -> dict[str, int]:
        """For each block, the numbers of the blocks that dominate it, as a set of bits."""
        numbers = self._builder.numbers
        dominators = dict.fromkeys(labels, -1) | {labels[0]: 1}
        while True:
            before = dict(dominators)
            for label in labels[1:]:
                for predecessor in self._predecessors[label]:
                    dominators[label] &= dominators[predecessor] | 1 << numbers[label]
            if dominators == before:
                return dominators

    def _known(self, label: str, name: Name) -> Reg | None:
        value = self._written[label].get(name)
        return self._at_start[label].get(name) if value is None else value

    def _at_end(self, label: str, name: Name, bits: int) -> Reg:
        pending = [label]
        while pending:
            block = pending[-1]
            if self._known(block, name) is None:
                sources = self._sources(block, name)
                values = [self._known(source, name) for source in sources or ()]
                if sources and None in values:
                    pending += [
                        at for at, value in zip(sources, values, strict=True) if value is None
                    ]
                    continue
                self._at_start[block][name] = self._merge(block, name, bits, sources, values)
            pending.pop()
        value = self._known(label, name)
        assert value is not None
        return value

    def _sources(self, block: str, name: Name) -> list[str] | None:
        """The earlier blocks whose values reach `block`, or None if a later one's may."""
        assigners, numbers = self._assigners[name], self._builder.numbers
        if not assigners:
            return []
        # Nearly all registers are assigned once, before every use.
        only = next(iter(assigners)) if len(assigners) == 1 else block
        if only != block and self._dominators[block] >> numbers[only] & 1:
            return [only]
        predecessors, loop = self._predecessors[block], self._builder.loops.get(block)
        if loop is None:
            return predecessors
        has_one_entry = all(self._dominators[each] >> numbers[block] & 1 for each in loop.blocks)
        is_constant = has_one_entry and assigners.isdisjoint(loop.blocks)
        return [each for each in predecessors if each not in loop.blocks] if is_constant else None

    def _merge(
        self, block: str, name: Name, bits: int, sources: list[str] | None, values: list[Reg | None]
    ) -> Reg:
        if sources == []:
            return self._code.undefined(bits)
        if len(set(values)) == 1 and values[0] is not None:
            return values[0]
        phi = self._code.register(bits > 32)
        self._phis[block][phi] = name, bits
        return phi
