"""Which registers an instruction or a block reads and assigns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_kernels.emulator.ptx.syntax import Address, Group, Instruction, Operand, Register

_WITHOUT_RESULTS = ("brx", "nanosleep", "bar", "barrier", "call")


def _registers(operand: Operand | None) -> Iterator[Register]:
    if isinstance(operand, Register):
        yield operand
    elif isinstance(operand, Address):
        yield from _registers(operand.base)
    elif isinstance(operand, Group):
        yield from (register for item in operand.items for register in _registers(item))


def assigned_by(instruction: Instruction) -> list[Register]:
    """In PTX, the results come first. That of `bar.red` is missed, which only adds a read."""
    first = instruction.operands[0] if instruction.operands else None
    is_read = isinstance(first, Address) or instruction.opcode in _WITHOUT_RESULTS
    return [] if is_read else [*_registers(first)]


def read_by(instruction: Instruction) -> list[tuple[str, int]]:
    """Each name with its operand's index. A guard has index 0, as has a result that it keeps."""
    start = int(not instruction.guard and bool(assigned_by(instruction)))
    operands = [
        (instruction.guard, 0),
        *((each, n) for n, each in enumerate(instruction.operands) if n >= start),
    ]
    return [(register.name, n) for operand, n in operands for register in _registers(operand)]


def inputs_of(block: Sequence[Instruction]) -> Iterator[str]:
    """The registers whose values come from other blocks."""
    assigned: set[str] = set()
    for instruction in block:
        yield from (name for name, _ in read_by(instruction) if name not in assigned)
        assigned.update(register.name for register in assigned_by(instruction))
