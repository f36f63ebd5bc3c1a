"""Keeps a matrix accumulator in one register, through its products and the phis of its loops.

A GEMM carries dozens of them, and would otherwise copy them all on each edge. Every write of one
changes only the active lanes, so the usual rules of liveness apply to each lane.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from pytest_kernels.emulator.lower import analysis
from pytest_kernels.emulator.lower.code import Code, Reg, WaveOp


def _is_product(op: WaveOp) -> bool:
    return op.name.startswith("matrix_")


def _pairs(op: WaveOp) -> Iterator[tuple[Reg, Reg]]:
    """Each result of a product with its accumulator, or each phi of a branch with its value."""
    return zip(op.outs, op.ins[len(op.ins) - len(op.outs) :], strict=True)


def _conflicts(code: Code, regs: set[Reg]) -> dict[Reg, set[Reg]]:
    """For each of `regs`, the others whose values a write of it must leave alone."""
    blocks = [
        [
            op
            for op in reversed(block)
            if op.name == "branch" or not regs.isdisjoint(op.ins + op.outs)
        ]
        for block in code.blocks
    ]
    live_in: list[set[Reg]] = [set() for _ in blocks]
    conflicts: dict[Reg, set[Reg]] = defaultdict(set)

    def walk(block: list[WaveOp], records: bool) -> set[Reg]:
        live: set[Reg] = set()
        for op in block:
            after = live_in[op.imms[0]] if op.name == "branch" else live
            if records and not regs.isdisjoint(op.outs):
                needed = regs & {*after, *op.ins, *op.outs}
                for out, source in _pairs(op):
                    is_spent = op.name == "branch" or source not in after
                    shares = is_spent and op.ins.count(source) == 1
                    conflicts[out] |= needed - {out, source if shares else out}
            kept = after.difference(op.outs)
            live = regs.intersection(op.ins) | (live | kept if op.name == "branch" else kept)
        return live

    changed = True
    while changed:
        changed = False
        for number in reversed(range(len(blocks))):
            live = walk(blocks[number], False)
            changed |= live != live_in[number]
            live_in[number] = live
    for block in blocks:
        walk(block, True)
    return conflicts


def _candidates(code: Code, fixed: Collection[Reg]) -> list[tuple[Reg, Reg]]:
    """The pairs that lead to or from a product, and that only products and branches write."""
    ops = [op for op in analysis.operations(code) if _is_product(op) or op.name == "branch"]
    free = {out for op in ops for out in op.outs}.difference(fixed, code.read_across)
    pairs = [pair for op in ops for pair in _pairs(op) if free.issuperset(pair)]
    reached = {out for op in ops if _is_product(op) for out in op.outs}
    while crossing := [(a, b) for a, b in pairs if (a in reached) != (b in reached)]:
        reached.update(*crossing)
    return [pair for pair in pairs if pair[0] in reached]


def coalesce(code: Code, fixed: Collection[Reg]) -> None:
    """`fixed` holds the parameters and results. Afterwards a register may have several writers."""
    if not any(map(_is_product, analysis.operations(code))):
        return
    pairs = _candidates(code, fixed)
    groups = {reg: {reg} for pair in pairs for reg in pair}
    conflicts = _conflicts(code, set(groups))
    for out, source in pairs:
        joined = groups[out] | groups[source]
        if all(conflicts[reg].isdisjoint(joined) for reg in joined):
            groups.update(dict.fromkeys(joined, joined))
    names = {reg: min(group) for reg, group in groups.items()}
    for op in analysis.operations(code):
        op.ins, op.outs = ([names.get(reg, reg) for reg in regs] for regs in (op.ins, op.outs))
        if op.name == "branch":
            moves = [(phi, value) for phi, value in _pairs(op) if phi != value]
            op.outs, op.ins[1:] = [phi for phi, _ in moves], [value for _, value in moves]
