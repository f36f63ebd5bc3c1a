"""Questions about a function's control flow and data flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction

_T = TypeVar("_T")

EXIT = ""


def reach(roots: Iterable[_T], following: Callable[[_T], Iterable[_T]]) -> set[_T]:
    """The roots, and all that follows from them."""
    found = set(roots)
    pending = list(found)
    while pending:
        for item in following(pending.pop()):
            if item not in found:
                found.add(item)
                pending.append(item)
    return found


def instructions(function: Function) -> Iterator[Instruction]:
    return (instruction for block in function.blocks.values() for instruction in block)


def callee(instruction: Instruction) -> str:
    """The name of the function that is called, or "" if there is no such name."""
    is_direct = instruction.callee and instruction.callee.kind == "global"
    return str(instruction.callee.payload) if instruction.callee and is_direct else ""


def inputs(instruction: Instruction) -> list[str]:
    return [operand.payload for operand in instruction.operands if operand.kind == "local"]


def users(function: Function) -> dict[str, list[Instruction]]:
    found = defaultdict(list)
    for instruction in instructions(function):
        for name in inputs(instruction):
            found[name].append(instruction)
    return found


def predecessors(function: Function) -> dict[str, list[str]]:
    found = defaultdict(list)
    for label, block in function.blocks.items():
        for target in [EXIT] if block[-1].opcode == "ret" else dict.fromkeys(block[-1].labels):
            found[target].append(label)
    return found


def joins(function: Function) -> dict[str, str]:
    """Each block's immediate post-dominator. Blocks and paths that cannot return are left out."""
    before = predecessors(function)
    rank: dict[str, int] = {}
    seen, stack = {EXIT}, [(EXIT, iter(before[EXIT]))]
    while stack:
        label = next((each for each in stack[-1][1] if each not in seen), None)
        if label is None:
            rank[stack.pop()[0]] = len(rank)
        else:
            seen.add(label)
            stack.append((label, iter(before[label])))
    join = {EXIT: EXIT}
    changed = True
    while changed:
        changed = False
        for label in list(rank)[-2::-1]:
            first, *others = (n for n in function.blocks[label][-1].labels or [EXIT] if n in join)
            for other in others:
                while first != other:
                    first, other = sorted((first, other), key=rank.__getitem__)
                    first = join[first]
            changed |= join.get(label) != first
            join[label] = first
    del join[EXIT]
    return join
