"""LDS addresses in assembly, which may be plain byte offsets from the start of LDS."""

from __future__ import annotations

import functools

from pytest_kernels.emulator.llvm.context import Context
from pytest_kernels.emulator.llvm.inline_asm.statement import Statement
from pytest_kernels.emulator.lower import values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import I32, LDS, pointer


@functools.lru_cache(maxsize=1)
def _array_addresses(context: Context) -> set[int]:
    """The addresses of all LDS arrays that the kernel or its callees refer to."""
    module, functions, addresses = context.module, context.function_names[:1], set()
    # Callees are appended to the list as they are found, so the loop visits them too.
    for function in functions:
        instructions = [i for block in module.function(function).blocks.values() for i in block]
        for instruction in instructions:
            for operand in filter(None, (instruction.callee, *instruction.operands)):
                if operand.kind == "expression":
                    instructions.append(operand.payload)
                elif operand.kind == "global":
                    name = module.resolve(operand.payload)
                    if operand.type == pointer(LDS):
                        addresses.add(context.lds_address(module.variable(name)))
                    elif module.defines(name) and name not in functions:
                        functions.append(name)
    return addresses


def address(s: Statement, word: str) -> Reg:
    """Read an LDS address operand, and turn a plain offset into an emulator address.

    LDS is laid out after the IR stage, so an offset can be resolved only if there is one array.
    """
    code, context = s.code, s.step.context
    given = values.element(code, s.read(word, I32))
    is_number = code.op("ult32", given, code.literal(context.target.lds_bytes))
    if len(arrays := _array_addresses(context)) == 1:
        return code.select(is_number, code.op("add32", given, code.literal(min(arrays))), given)
    text = "an LDS address that is a plain number, in a kernel without exactly one LDS array"
    s.step.fail("not-emulated", text, is_number)
    return given
