"""The source line to cite for each instruction."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction

_NEIGHBOURS = 8


class Sites:
    """Finds each instruction's site.

    The optimiser drops the line of an instruction that it merges or hoists. Such an instruction
    takes the line of an operand, of its first user or of a neighbour.
    """

    def __init__(self, context: Context, function: Function) -> None:
        self._context = context
        self._blocks = function.blocks
        self._own = context.site(function.subprogram)
        self._definitions: dict[str, Instruction] = {}
        self._first_users: dict[str, Instruction] = {}
        for instruction in (i for block in function.blocks.values() for i in block):
            self._definitions[instruction.result] = instruction
            for operand in instruction.operands:
                if operand.kind == "local":
                    self._first_users.setdefault(operand.payload, instruction)

    def _candidates(self, label: str, index: int) -> Iterator[Instruction | None]:
        block = self._blocks[label]
        instruction = block[index]
        # Operands are tried in reverse, because a store's last one, its address, is the best guide.
        for operand in reversed(instruction.operands):
            if operand.kind == "local":
                yield self._definitions.get(operand.payload)
        yield self._first_users.get(instruction.result)
        for distance in range(1, _NEIGHBOURS):
            yield from (
                block[at] for at in (index - distance, index + distance) if 0 <= at < len(block)
            )

    def of(self, label: str, index: int) -> int:
        context, location = self._context, self._blocks[label][index].location
        # In a library function, the core cites the caller's line.
        if not self._own or context.has_line(location):
            return context.site(location)
        for candidate in filter(None, self._candidates(label, index)):
            if context.has_line(candidate.location):
                return context.site(candidate.location)
        return context.site(location) or self._own
