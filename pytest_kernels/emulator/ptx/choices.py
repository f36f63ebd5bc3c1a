"""Lets a branch that only chooses between values treat an undefined condition as `selp` does.

Functions such as `logf` branch on their operand, which may be padding whose result is discarded.
PTX does not tell their branches from the user's, so every branch around arithmetic alone is treated
alike: it goes either way, and the registers that its sides assign become undefined.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pytest_kernels.emulator.lower import flow
from pytest_kernels.emulator.ptx import register_uses
from pytest_kernels.emulator.ptx.blocks import Block
from pytest_kernels.emulator.ptx.step import PURE
from pytest_kernels.emulator.ptx.syntax import Address, Instruction, Register, Symbol

# These are the opcodes that this module adds. rules/control.py lowers them.
DOUBT, SETTLE, SPOIL = "#doubt", "#settle", "#spoil"
_HARMLESS = ("bra", DOUBT, SETTLE, SPOIL)
# The math library's helpers have names that start so, and have no effects.
_HELPER = "__internal_"
# The table by which `sinf` and its kin reduce a large angle, in local memory of their own.
_TWO_OVER_PI = "__cudart_i2opi_f"


def rewrite(blocks: dict[str, Block]) -> None:
    rewriter = _Rewriter(blocks)
    sizes = {label: len(region) for label in blocks if (region := rewriter.region(label))}
    # Inner choices go first. An outer one then takes the branches that are not choices themselves.
    for label in sorted(sizes, key=sizes.__getitem__):
        rewriter.rewrite(label)


def _guard(block: Block) -> Register | None:
    """The condition of the branch that ends a block, unless it has been rewritten."""
    last = block.instructions[-1] if block.instructions else None
    guard = last.guard if last and last.opcode == "bra" else None
    return guard if guard and guard.name != SETTLE else None


def _names(instruction: Instruction, prefix: str) -> bool:
    operands = (each.base if isinstance(each, Address) else each for each in instruction.operands)
    return any(isinstance(each, Symbol) and each.name.startswith(prefix) for each in operands)


def _is_pure(instruction: Instruction) -> bool:
    if instruction.opcode in ("ld", "st"):
        return "param" in instruction.modifiers and not _names(instruction, "func_retval")
    if instruction.opcode == "call":
        return _names(instruction, _HELPER)
    return instruction.opcode in PURE or instruction.opcode in _HARMLESS


class _Rewriter:
    def __init__(self, blocks: dict[str, Block]) -> None:
        self._blocks = blocks
        graph = {label: block.successors or [flow.EXIT] for label, block in blocks.items()}
        self._joins, self._reached = flow.joins(graph), flow.reachable(graph | {flow.EXIT: []})
        self._before: dict[str, set[str]] = defaultdict(set)
        for label in self._reached - {flow.EXIT}:
            for successor in graph[label]:
                self._before[successor].add(label)
        self._impure = {n for n, b in blocks.items() if not all(map(_is_pure, b.instructions))}
        self._impure.difference_update(*map(self._angle_reduction, self._reached - {flow.EXIT}))

    def _angle_reduction(self, label: str) -> set[str]:
        """The blocks of such a reduction, if it starts here: a loop, and what follows it."""
        block = self._blocks[label]
        if not (loop := block.following) or loop not in self._blocks[loop].targets:
            return set()
        if not any(_names(each, _TWO_OVER_PI) for each in block.instructions):
            return set()
        # A lane gets here by a branch, and the reduction ends where that branch's sides join.
        while len(self._before[label]) == 1 and not _guard(self._blocks[label]):
            (label,) = self._before[label]
        return self._reach([loop], self._joins[label]) if label in self._joins else set()

    def _reach(self, roots: Sequence[str], end: str) -> set[str]:
        found, pending = set[str](), list(roots)
        while pending:
            if (label := pending.pop()) != end and label not in found:
                found.add(label)
                pending += self._blocks[label].successors
        return found

    def region(self, label: str) -> set[str] | None:
        """The blocks between a branch and the one where its sides join, if it only chooses."""
        blocks, join = self._blocks, self._joins.get(label)
        if not (join and label in self._reached and _guard(blocks[label])):
            return None
        region, pending = set[str](), blocks[label].successors
        while pending:
            if (each := pending.pop()) == label or (each != join and each in self._impure):
                return None
            if each != join and each not in region:
                region.add(each)
                pending += blocks[each].successors
        has_one_entry = all(self._before[each] <= {label, *region} for each in region)
        return region if has_one_entry else None

    def rewrite(self, label: str) -> None:
        if not (region := self.region(label)):
            return
        blocks, doubt = self._blocks, Register(f"{DOUBT} {label}", 32)
        positions, results = blocks[label].instructions[-1].positions, self._results(region)
        for each in (label, *sorted(region)):
            guard = _guard(blocks[each])
            # A loop's branches stay as they are, because it might never end on undefined values.
            if guard and each not in self._reach(blocks[each].successors, self._joins[label]):
                branch, settled = blocks[each].instructions.pop(), Register(SETTLE, 1)
                earlier = () if each == label else (doubt,)
                blocks[each].instructions += [
                    Instruction(DOUBT, (), (doubt, guard, *earlier), None, branch.positions),
                    Instruction(SETTLE, (), (settled, guard), None, branch.positions),
                    replace(branch, guard=settled),
                ]
        spoils = [Instruction(SPOIL, (), (r, r, doubt), None, positions) for r in results]
        blocks[self._own_join(label, region)].instructions[:0] = spoils

    @functools.cached_property
    def _inputs(self) -> set[str]:
        blocks = self._blocks.values()
        return {name for block in blocks for name in register_uses.inputs_of(block.instructions)}

    def _results(self, region: Collection[str]) -> list[Register]:
        """The registers that the region assigns, and that do not end with their block."""
        inside = (each for label in sorted(region) for each in self._blocks[label].instructions)
        assigned = {r.name: r for each in inside for r in register_uses.assigned_by(each)}
        return [
            Register(name, register.bits)
            for name, register in assigned.items()
            if name in self._inputs
        ]

    def _own_join(self, label: str, region: Collection[str]) -> str:
        """The block where the sides join. A new one is made if other paths lead there too."""
        join, blocks = self._joins[label], self._blocks
        sources = self._before[join] & {label, *region}
        if sources == self._before[join]:
            return join
        own = f"#join {label}"
        blocks[own], self._before[own] = Block(following=join), sources
        self._before[join] = self._before[join] - sources | {own}
        for source in sources:
            _redirect(blocks[source], {join: own})
        return own


def _redirect(block: Block, labels: Mapping[str, str]) -> None:
    if block.following:
        block.following = labels.get(block.following, block.following)
    if block.targets:
        block.targets = [labels.get(target, target) for target in block.targets]
        block.instructions[-1] = replace(
            block.instructions[-1], operands=(Symbol(block.targets[0]),)
        )
