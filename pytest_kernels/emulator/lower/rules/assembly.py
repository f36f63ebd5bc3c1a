"""The inline assembly that kernels commonly hold."""

from __future__ import annotations

import re

from pytest_kernels.emulator.ir.syntax import Unsupported
from pytest_kernels.emulator.ir.types import Struct
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.rules.machine import barrier
from pytest_kernels.emulator.lower.step import Step, lowers
from pytest_kernels.emulator.lower.values import Value

_COMMENT = re.compile(r";.*|//.*")
_NO_EFFECT = re.compile(r"s_(waitcnt\w*|wait_\w+|nop|sleep|setprio|barrier_signal)\b.*")
_BARRIER = re.compile(r"s_barrier(_wait .*)?")
_MOVE = re.compile(r"[sv]_mov_b(?:32|64)(?:_e32)?\s+\$(\d+)\s*,\s*(\$\d+|-?\d+|0x[\da-f]+)")


def _operands(step: Step, constraints: str) -> tuple[list[Value], int]:
    """By their numbers in the text, and how many are outputs. One tied to an input starts as it."""
    codes = [code for code in constraints.split(",") if code and code[0] != "~"]
    if any("*" in code for code in codes):
        raise Unsupported("inline assembly with a memory operand")
    types = step.type.fields if isinstance(step.type, Struct) else (step.type,)
    operands = [*(values.undefined(step.code, type_) for type_ in types), *step.operands]
    for index, code in enumerate(codes):
        if code.isdigit():
            operands[int(code)] = operands[index]
    return operands, len(types)


@lowers("asm")
def _assembly(step: Step) -> Value:
    text, constraints = step.instruction.assembly or ("", "")
    operands, outputs = _operands(step, constraints)
    for statement in filter(None, map(str.strip, _COMMENT.sub("", text.lower()).split("\n"))):
        if _BARRIER.fullmatch(statement):
            barrier(step.code)
        elif move := _MOVE.fullmatch(statement):
            target, source = operands[int(move[1])].plain, move[2]
            if source[0] == "$":
                words = values.words(step.code, operands[int(source[1:])])
            else:
                words = [step.code.literal(int(source, 0) >> at) for at in (0, 32)]
            operands[int(move[1])] = Value(
                target, words=values.bit_fields(step.code, words, 0, target.bits)
            )
        elif not _NO_EFFECT.fullmatch(statement):
            raise Unsupported(f"the inline assembly `{statement}`")
    return Value(step.type, members=operands[:outputs]) if outputs != 1 else operands[0]
