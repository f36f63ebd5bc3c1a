"""Decodes the x86-64 instructions with which host code touches watched memory."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import iced_x86 as x86
from iced_x86 import FlowControl, Mnemonic, OpAccess, Register, RegisterExt

_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_NAMES = {value: name for name, value in vars(Mnemonic).items() if name.isupper()}
_REPEATED = {f"{name}{size}" for name in ("MOVS", "STOS") for size in "BWDQ"}
_ARGUMENTS = Register.RDI, Register.RSI
_NONE = -1


@dataclass(frozen=True)
class Operand:
    """`count` elements of `size` bytes, from `base + index * scale + displacement` on.

    Registers are given by their numbers, or as -1.
    """

    base: int
    index: int
    scale: int
    displacement: int
    size: int
    writes: bool
    count: int = 1
    # If not 0, `index` is a vector with an index of this size for each element.
    index_bytes: int = 0
    # The elements are chosen by the bits of a mask register, or by the signs in a vector.
    opmask: int = _NONE
    vector_mask: int = _NONE
    # Whether the chosen elements lie side by side in memory.
    is_packed: bool = False


def decode(code: bytes, address: int) -> dict[str, Any]:
    """Describes the instruction that `code` starts with, for library/watch/instructions.cpp."""
    instruction = x86.Decoder(64, code, ip=address).decode()
    name = _NAMES[instruction.mnemonic]
    operands = [
        _operand(instruction, name, memory)
        for memory in x86.InstructionInfoFactory().info(instruction).used_memory()
        # The other segments hold thread-local variables, and their bases are not at hand.
        if memory.segment not in (Register.FS, Register.GS)
    ]
    return {
        "length": instruction.len,
        "operands": [dataclasses.asdict(operand) for operand in operands],
        "is_locked": instruction.has_lock_prefix or name == "XCHG",
        "repeats": instruction.has_rep_prefix
        and instruction.is_string_instruction
        and name in _REPEATED,
    }


def keeps_arguments(code: bytes) -> bool:
    """Whether the start of a function can run to its end, and leaves two arguments as they were."""
    factory = x86.InstructionInfoFactory()
    return not any(
        instruction.flow_control in (FlowControl.RETURN, FlowControl.UNCONDITIONAL_BRANCH)
        or any(
            used.access in _WRITES and RegisterExt.full_register(used.register) in _ARGUMENTS
            for used in factory.info(instruction).used_registers()
        )
        for instruction in x86.Decoder(64, code)
    )


def _operand(instruction: x86.Instruction, name: str, memory: x86.UsedMemory) -> Operand:
    # A repeated operand has no size of its own.
    layout = x86.MemorySizeInfo(memory.memory_size or instruction.memory_size)
    whole = Operand(
        _number(memory.base),
        _number(memory.index),
        memory.scale,
        memory.displacement,
        layout.size,
        memory.access in _WRITES,
    )
    registers = [instruction.op_register(n) for n in range(instruction.op_count)]
    vectors = [each for each in registers if RegisterExt.is_vector_register(each)]
    opmask = _number(instruction.op_mask)
    if memory.vsib_size:
        count = min(
            RegisterExt.size(memory.index) // memory.vsib_size,
            RegisterExt.size(vectors[0]) // layout.size,
        )
        mask = _number(vectors[1]) if opmask == _NONE else _NONE
        return dataclasses.replace(
            whole, count=count, index_bytes=memory.vsib_size, opmask=opmask, vector_mask=mask
        )
    elements = dataclasses.replace(whole, size=layout.element_size, count=layout.element_count)
    if "MASKMOV" in name and vectors:
        mask = _number(vectors[-1] if "DQU" in name or not whole.writes else vectors[0])
        if "DQU" in name:
            return dataclasses.replace(whole, size=1, count=whole.size, vector_mask=mask)
        size = 8 if name.endswith(("PD", "Q")) else 4
        return dataclasses.replace(whole, size=size, count=whole.size // size, vector_mask=mask)
    if opmask != _NONE and not layout.is_broadcast:
        is_packed = "COMPRESS" in name or "EXPAND" in name
        return dataclasses.replace(elements, opmask=opmask, is_packed=is_packed)
    return whole


def _number(register: Any) -> int:
    return RegisterExt.number(register) if register else _NONE
