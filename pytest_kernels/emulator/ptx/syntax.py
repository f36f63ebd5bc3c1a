"""A parsed PTX function or variable. Names are unique, whatever scopes the text has."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernels.emulator.lower.tables import Position


@dataclass(frozen=True, slots=True)
class Register:
    name: str
    bits: int
    is_negated: bool = False
    # A suffix such as `b0` or `h1`, by which a video instruction takes part of the register.
    selector: str = ""


@dataclass(frozen=True, slots=True)
class Special:
    """A special register, such as `%tid.x`."""

    name: str


@dataclass(frozen=True, slots=True)
class Number:
    """An integer, or the bits of a float if `float_bits` is 32 or 64."""

    value: int
    float_bits: int = 0


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable, a parameter, a function or a label."""

    name: str
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Address:
    base: Register | Symbol | None
    offset: int


@dataclass(frozen=True, slots=True)
class Group:
    """Operands in braces or parentheses, or the two results of `a|b`."""

    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Sink:
    """The result `_`, which is discarded."""


Operand = Register | Special | Number | Symbol | Address | Group | Sink


@dataclass(slots=True)
class Instruction:
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    guard: Register | None
    # The innermost position, and then those of the calls that it is inlined at.
    positions: tuple[Position, ...]
    # What could not be parsed, if anything.
    problem: str = ""
    # For a sum, the index of the operand whose product is not rounded, or 0 if there is none.
    fused_operand: int = 0

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


@dataclass(frozen=True)
class Variable:
    name: str
    # "global", "const", "shared", "local", "param" or "reg".
    space: str
    # It is None for `extern __shared__`.
    size: int | None
    align: int
    # The type of its elements, such as "b8".
    type: str
    is_extern: bool = False
    is_managed: bool = False
    initializer: str = ""


@dataclass
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    results: list[Variable]
    # The text after the parameters, such as `.maxntid 128, 1, 1`.
    directives: str
    # The instructions, and each label before the one that it marks.
    body: list[Instruction | str] = field(default_factory=list)
    # Its parameters, and the variables that its body declares.
    variables: dict[str, Variable] = field(default_factory=dict)
    # The labels of each `.branchtargets`.
    branch_targets: dict[str, list[str]] = field(default_factory=dict)
