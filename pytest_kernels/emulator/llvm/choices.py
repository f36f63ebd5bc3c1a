"""Lets a branch that only chooses between values treat an undefined condition as a select does.

A reduction computes with shuffles from absent lanes, and then discards those lanes' results. It is
right whether the compiler makes its `max` a select or a branch. The same holds for the branches
inside the toolchain's arithmetic, such as `tanhf` or the rounding of a bf16 sum.
"""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_kernels.device.markers import PREFIX
from pytest_kernels.emulator.llvm import graphs
from pytest_kernels.emulator.llvm.ir.debug import LineTable
from pytest_kernels.emulator.llvm.ir.module import Module
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction, Operand
from pytest_kernels.emulator.lower.types import Type, pointer

SETTLE, SETTLE_ANY, CHOSEN = "llvm.pk.settle", "llvm.pk.any.settle", "llvm.pk.chosen"
_SOURCES = (PREFIX, "llvm.amdgcn.ds.bpermute")
# A newer compiler may make a shuffle into any of these.
_MOVES = re.compile(r"llvm\.amdgcn\.(readlane|update\.dpp|mov\.dpp|ds\.swizzle|permlane)")
_EFFECTS = frozenset("store atomicrmw cmpxchg fence unreachable ret unsupported".split())


def call(
    name: str, result: str, type_: Type, operands: list[Operand], at: int | None
) -> Instruction:
    callee = Operand(pointer(), "global", name)
    return Instruction("call", result, type_, operands, callee=callee, location=at)


def with_choices(module: Module, function: Function) -> Function:
    """Rewrites each branch without effects that is the toolchain's, or depends on a source."""
    lines = module.lines
    sources = [i.result for i in graphs.instructions(function) if i.result and _is_source(i, lines)]
    waiting = {label for label, block in function.blocks.items() if graphs.inputs(block[-1])}
    built_in = {n for n in waiting if lines.is_in_toolchain(function.blocks[n][-1].location)}
    if not sources and not built_in:
        return function
    users = graphs.users(function)
    joins, before = graphs.joins(function), graphs.predecessors(function)
    edited = replace(function, blocks={label: list(b) for label, b in function.blocks.items()})

    def rewrite(label: str) -> bool:
        if not (join := joins.get(label)):
            return False
        region = _region(function, label, join)
        if label in region or not all(_is_pure(module, function, n) for n in region):
            return False
        _rewrite(edited, before, label, region, join, SETTLE_ANY if label in built_in else SETTLE)
        return True

    doubtful: set[str] = set()
    while sources:
        doubtful |= graphs.reach(sources, lambda name: (i.result for i in users[name] if i.result))
        sources = []
        for label, block in function.blocks.items():
            if label not in waiting or doubtful.isdisjoint(graphs.inputs(block[-1])):
                continue
            waiting.remove(label)
            if rewrite(label):
                sources += [i.result for i in function.blocks[joins[label]] if i.opcode == "phi"]
    for label in function.blocks:
        if label in waiting and label in built_in:
            rewrite(label)
    return edited


def lacks_old_value(instruction: Instruction) -> bool:
    """Whether a DPP move has no value for the lanes that it does not write."""
    name = graphs.callee(instruction)
    return name.startswith("llvm.amdgcn.mov.dpp.") or (
        name.startswith("llvm.amdgcn.update.dpp") and instruction.operands[0].kind == "undefined"
    )


def _is_source(instruction: Instruction, lines: LineTable) -> bool:
    name = graphs.callee(instruction)
    if _MOVES.match(name):
        return lacks_old_value(instruction) or lines.is_in_shuffle(instruction.location)
    return name.startswith(_SOURCES)


def _region(function: Function, label: str, join: str) -> list[str]:
    def following(each: str) -> list[str]:
        return [target for target in function.blocks[each][-1].labels if target != join]

    return sorted(graphs.reach(following(label), following))


def _is_pure(module: Module, function: Function, label: str) -> bool:
    for instruction in function.blocks[label]:
        if instruction.opcode in _EFFECTS or {"volatile", "atomic"} & {*instruction.flags}:
            return False
        name = graphs.callee(instruction)
        is_harmless = name.startswith((PREFIX, "llvm.lifetime", "llvm.assume"))
        if instruction.opcode == "call" and not (is_harmless or module.is_pure(name)):
            return False
    return True


def _rewrite(
    function: Function,
    before: dict[str, list[str]],
    label: str,
    region: list[str],
    join: str,
    settle: str,
) -> None:
    """Settles the branch's condition, and carries the original to the phis where its sides join."""
    blocks, branch = function.blocks, function.blocks[label][-1]
    condition = branch.operands[0]
    settled = Operand(condition.type, "local", f"{label} settled")
    blocks[label][-1:] = [
        call(settle, settled.payload, condition.type, [condition], branch.location),
        replace(branch, operands=[settled, *branch.operands[1:]]),
    ]

    def carried(block: str) -> Operand:
        return Operand(condition.type, "local", f"{label} condition in {block}")

    def leaving(block: str) -> Operand:
        if block == label:
            return condition
        return carried(block) if block in region else Operand(condition.type, "zero")

    # Phis that only carry the condition of another branch stay as they are.
    phis = [i for i in blocks[join] if i.opcode == "phi"]
    renamed, chosen = [], []
    for phi in phis:
        if " condition in " in phi.result:
            renamed.append(phi)
            continue
        raw = Operand(phi.type, "local", f"{phi.result} before {label}")
        renamed.append(replace(phi, result=raw.payload))
        chosen.append(call(CHOSEN, phi.result, phi.type, [raw, carried(join)], branch.location))
    blocks[join][: len(phis)] = [*renamed, *chosen]
    for block in (*region, join):
        incoming = [leaving(source) for source in before[block]]
        phi = Instruction("phi", carried(block).payload, condition.type, incoming)
        blocks[block].insert(0, replace(phi, labels=before[block]))
