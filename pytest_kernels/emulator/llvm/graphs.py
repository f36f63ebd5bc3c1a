"""Questions about a function's control flow and data flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction
from pytest_kernels.emulator.lower import flow
from pytest_kernels.emulator.lower.flow import EXIT

_T = TypeVar("_T")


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
    ends = {label: block[-1] for label, block in function.blocks.items()}
    return flow.joins({n: [EXIT] if end.opcode == "ret" else end.labels for n, end in ends.items()})
