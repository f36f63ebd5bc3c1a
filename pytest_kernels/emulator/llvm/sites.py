"""The source line to cite for each instruction."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.ir.syntax import Function, Instruction

_NEIGHBOURS = 8


class Sites:
    """The optimiser drops the lines of what it merges or hoists; those borrow a relative's."""

    def __init__(self, context: Context, function: Function) -> None:
        self._context = context
        self._blocks = function.blocks
        self._own = context.site(function.subprogram)
        self._makers: dict[str, Instruction] = {}
        self._first_users: dict[str, Instruction] = {}
        for instruction in (i for block in function.blocks.values() for i in block):
            self._makers[instruction.result] = instruction
            for operand in instruction.operands:
                if operand.kind == "local":
                    self._first_users.setdefault(operand.payload, instruction)

    def _relatives(self, label: str, index: int) -> Iterator[Instruction | None]:
        block = self._blocks[label]
        instruction = block[index]
        yield instruction
        # A store's address comes last, and tells most.
        for operand in reversed(instruction.operands):
            if operand.kind == "local":
                yield self._makers.get(operand.payload)
        yield self._first_users.get(instruction.result)
        for distance in range(1, _NEIGHBOURS):
            yield from (
                block[at] for at in (index - distance, index + distance) if 0 <= at < len(block)
            )

    def of(self, label: str, index: int) -> int:
        context = self._context
        if not self._own:  # a library's function, for which the caller's line stands
            return context.site(self._blocks[label][index].location)
        for relative in filter(None, self._relatives(label, index)):
            positions = context.user_positions(relative.location)
            if positions and positions[0].line:
                return context.site(relative.location)
        return context.site(self._blocks[label][index].location) or self._own
