"""`Step`, one PTX instruction being lowered, and `RULES`, the rule that lowers each opcode.

A rule takes the modifiers that it implements. If any is left over, the instruction is not emulated,
so that no modifier can be ignored by mistake.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_kernels.emulator.lower import integers, memory, types, values
from pytest_kernels.emulator.lower.code import TRUE, Reg
from pytest_kernels.emulator.program import Unsupported
from pytest_kernels.emulator.ptx import special_registers
from pytest_kernels.emulator.ptx.context import bits_of
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.frame import Frame, names_of
from pytest_kernels.emulator.ptx.syntax import (
    Address,
    Group,
    Instruction,
    Number,
    Operand,
    Register,
    Sink,
    Special,
    Symbol,
)

SPACES = {
    **dict.fromkeys(("global", "const", "param", "param::entry"), types.GLOBAL),
    **dict.fromkeys(("shared", "shared::cta"), types.LDS),
    "local": types.PRIVATE,
}


class Step:
    """An operand is given as itself, or by its index. Values are zero-extended in registers."""

    def __init__(self, frame: Frame, instruction: Instruction) -> None:
        self.frame, self.context, self.code = frame, frame.context, frame.code
        self.instruction, self.operands = instruction, instruction.operands
        self.modifiers = list(instruction.modifiers)
        # The lanes that execute it. Only a branch or a pure instruction still has a guard here.
        self.guard = self.get(instruction.guard, "pred") if instruction.guard else TRUE

    def take(self, *choices: str) -> str | None:
        """Removes and returns the first modifier that is among `choices`."""
        found = next((each for each in self.modifiers if each in choices), None)
        if found is not None:
            self.modifiers.remove(found)
        return found

    def need(self, *choices: str) -> str:
        if (found := self.take(*choices)) is None:
            raise self.unsupported()
        return found

    def type(self) -> str:
        """Takes the next type, such as "s32"."""
        return self.need(*TYPE_BITS)

    def unsupported(self) -> Unsupported:
        return Unsupported(f"the PTX instruction `{self.instruction}`")

    def operand(self, which: int | Operand) -> Operand:
        if isinstance(which, int) and which >= len(self.operands):
            raise self.unsupported()
        return self.operands[which] if isinstance(which, int) else which

    def items(self, which: int | Operand) -> Sequence[Operand]:
        """The operands of a vector or a pair, or else the operand alone."""
        operand = self.operand(which)
        return operand.items if isinstance(operand, Group) else [operand]

    def known(self, which: int | Operand) -> int:
        if (value := self.get(which, "b32")) not in self.code.literals:
            raise Unsupported(f"`{self.instruction}` with an operand that is not constant")
        return self.code.literals[value]

    def get(self, which: int | Operand, type_: str) -> Reg:
        """An operand as a value of `type_`. A wider register is truncated."""
        code, operand, bits = self.code, self.operand(which), TYPE_BITS[type_]
        if isinstance(operand, Number) and bits <= 64:
            return code.literal(bits_of(operand, type_), bits > 32)
        if isinstance(operand, Register) and operand.bits <= 64 and not operand.selector:
            value, held = self.frame.registers.read(operand.name, operand.bits), operand.bits
            value = integers.negate(code, value) if operand.is_negated else value
        elif isinstance(operand, Symbol):
            value = self.frame.address(operand.name)
            value = (
                code.sized("add", value, code.like(value, operand.offset))
                if operand.offset
                else value
            )
            held = 64 if code.wide[value] else 32
        elif isinstance(operand, Special):
            value = special_registers.read(self.frame, operand.name)
            held = 64 if code.wide[value] else 32
        else:
            raise self.unsupported()
        return self._resize(value, held, bits)

    def set(self, which: int | Operand, value: Reg, type_: str) -> None:
        """Assigns a value of `type_`. A wider register gets it extended by the type's sign."""
        operand = self.operand(which)
        if isinstance(operand, Sink):
            return
        if not isinstance(operand, Register) or operand.bits > 64 or operand.selector:
            raise self.unsupported()
        value = self._resize(value, TYPE_BITS[type_], operand.bits, type_[0] == "s")
        self.assign(operand.name, operand.bits, value)

    def assign(self, name: str, bits: int, value: Reg) -> None:
        if self.guard != TRUE:
            value = self.code.select(self.guard, value, self.frame.registers.read(name, bits))
        self.frame.registers.write(name, value)

    def words(self, which: int | Operand, type_: str) -> list[Reg]:
        """An operand, or a vector of operands of `type_`, packed into 32-bit words."""
        items = self.items(which)
        if type_ == "b128" and isinstance(register := items[0], Register):
            return [self.frame.registers.read(name, 32) for name in names_of(register)]
        vector = types.Vector(types.Scalar("int", TYPE_BITS[type_]), len(items))
        return values.words(self.code, values.Value(vector, [self.get(at, type_) for at in items]))

    def set_words(self, which: int | Operand, words: Sequence[Reg], type_: str) -> None:
        items = self.items(which)
        if type_ == "b128" and isinstance(register := items[0], Register):
            for name, word in zip(names_of(register), words, strict=True):
                self.assign(name, 32, word)
            return
        vector = types.Vector(types.Scalar("int", TYPE_BITS[type_]), len(items))
        elements = values.elements(self.code, values.Value(vector, words=words))
        for item, element in zip(items, elements, strict=True):
            self.set(item, element, type_)

    def place(self, which: int | Operand, space: str | None, align: int) -> memory.Place:
        """The address in brackets. `space` is a key of `SPACES`, or None for a generic address."""
        address, number = self.operand(which), SPACES[space] if space else types.FLAT
        if not isinstance(address, Address):
            raise self.unsupported()
        if space is None and isinstance(address.base, Symbol):
            number = SPACES[self.frame.variable(address.base.name).space]
        base = self.get(address.base or Number(0), "b32" if number in memory.APERTURES else "b64")
        return memory.Place(base, number, align, displacement=address.offset)

    def fail(self, kind: str, text: str, condition: Reg = TRUE) -> None:
        self.code.emit("fail", [condition], imms=[self.context.note(kind, text)])

    def _resize(self, value: Reg, bits: int, to_bits: int, is_signed: bool = False) -> Reg:
        return (
            value
            if bits == to_bits
            else integers.resize(self.code, value, bits, to_bits, is_signed)
        )


Rule = Callable[[Step], None]

RULES: dict[str, Rule] = {}
# The opcodes that only assign registers, so that a guard can select between old and new values.
PURE: set[str] = set()


def lowers(opcodes: str, pure: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(opcodes.split(), rule))
        PURE.update(opcodes.split() if pure else ())
        return rule

    return register
