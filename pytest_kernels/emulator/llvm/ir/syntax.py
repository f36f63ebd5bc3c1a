"""The data classes that the IR parser produces."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pytest_kernels.emulator.lower.types import VOID, Type


# It is never changed, but a frozen dataclass takes three times as long to make.
@dataclass(slots=True)
class Operand:
    """An operand, whose `kind` says what `payload` holds.

    It holds a name (local, global), bits (literal), operands (aggregate), bytes (string), an
    instruction (expression), text (metadata), or nothing (zero, undefined).
    """

    type: Type
    kind: str
    payload: Any = None


@dataclass(slots=True)
class Instruction:
    opcode: str
    result: str = ""
    # The result's type; for getelementptr and alloca, the type that is addressed.
    type: Type = VOID
    operands: list[Operand] = field(default_factory=list)
    # Keywords such as predicates, memory orderings and fast-math flags.
    flags: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    align: int = 1
    scope: str = ""
    callee: Operand | None = None
    # The text and the constraints of inline assembly.
    assembly: tuple[str, str] | None = None
    # The pointee type of each `byval` argument, by the argument's index.
    by_value: dict[int, Type] = field(default_factory=dict)
    aligns: dict[int, int] = field(default_factory=dict)
    location: int | None = None


@dataclass(frozen=True)
class FunctionParameter:
    name: str
    type: Type
    by_reference: bool


@dataclass(frozen=True)
class Function:
    name: str
    result: Type
    parameters: tuple[FunctionParameter, ...]
    blocks: dict[str, list[Instruction]]  # the entry block comes first
    subprogram: int | None


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    space: int
    is_constant: bool
    initializer: Operand | None
