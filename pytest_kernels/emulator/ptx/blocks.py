"""Cuts a PTX function into basic blocks."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

from pytest_kernels.emulator.ptx.step import PURE
from pytest_kernels.emulator.ptx.syntax import Function, Instruction, Symbol

_ENDS = ("bra", "brx", "ret", "exit", "trap")


@dataclass
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    # The labels that its last instruction may branch to.
    targets: list[str] = field(default_factory=list)
    # Where the lanes go that take no branch, or None if there can be none.
    following: str | None = None

    @property
    def successors(self) -> list[str]:
        return [*self.targets, *([self.following] if self.following else [])]


def split(function: Function) -> dict[str, Block]:
    """The first block is the entry. A guard on an instruction with effects becomes a branch."""
    numbers = itertools.count()
    current = Block()
    blocks = {"#entry": current}

    def start(label: str, is_reached: bool = True) -> None:
        nonlocal current
        current.following = label if is_reached else None
        current = blocks[label] = Block()

    def add(instruction: Instruction) -> None:
        current.instructions.append(instruction)
        if instruction.opcode not in _ENDS:
            return
        named = [each.name for each in instruction.operands if isinstance(each, Symbol)]
        current.targets = [to for name in named for to in function.branch_targets.get(name, [name])]
        start(f"#{next(numbers)}", instruction.guard is not None)

    for item in function.body:
        if isinstance(item, str):
            start(item)
        elif item.guard is None or item.opcode in PURE or item.opcode == "bra":
            add(item)
        else:
            after = f"#{next(numbers)}"
            unless = replace(item.guard, is_negated=not item.guard.is_negated)
            add(Instruction("bra", ("guard",), (Symbol(after),), unless, item.positions))
            add(replace(item, guard=None))
            start(after)
    current.instructions.append(Instruction("ret", (), (), None, ()))
    return blocks
