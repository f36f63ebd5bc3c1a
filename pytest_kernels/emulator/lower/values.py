"""Represents IR values as registers.

A scalar or vector is held either as elements (one zero-extended register each) for arithmetic, or
as 32-bit words for memory accesses and bit casts. `elements` and `words` convert on demand.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import VOID, Plain, Scalar, Type, Vector
from pytest_kernels.emulator.program import Unsupported


# It is never changed, but a frozen dataclass takes three times as long to make.
@dataclass(slots=True)
class Value:
    type: Type
    elements: Sequence[Reg] | None = None
    words: Sequence[Reg] | None = None
    members: Sequence[Value] = ()  # the fields of a struct or array

    @property
    def plain(self) -> Plain:
        if not isinstance(self.type, Plain):
            raise Unsupported("arithmetic on an aggregate")
        return self.type

    @property
    def scalar(self) -> Scalar:
        return self.plain.element


NOTHING = Value(VOID)


def word_count(bits: int) -> int:
    return -(-bits // 32)


def bit_field(code: Code, words: Sequence[Reg], offset: int, width: int) -> Reg:
    """Extract up to 32 bits from any offset in `words`. Bits past the end are zero."""
    index, shift = divmod(offset, 32)
    if index >= len(words):
        return ZERO
    here = min(width, 32 - shift)
    low = words[index] if here == 32 else code.op("extract", words[index], imms=(shift, here))
    if here == width:
        return low
    return code.op("append", low, bit_field(code, words, offset + here, width - here), imms=(here,))


def bit_fields(code: Code, words: Sequence[Reg], offset: int, width: int) -> list[Reg]:
    return [bit_field(code, words, offset + at, min(32, width - at)) for at in range(0, width, 32)]


def split(code: Code, reg: Reg) -> list[Reg]:
    if not code.wide[reg]:
        return [reg]
    if pair := code.made_by(reg, "pair"):
        return list(pair.ins)
    return [code.op("low", reg), code.op("high", reg)]


def join(code: Code, words: Sequence[Reg]) -> Reg:
    if len(words) == 1:
        return words[0]
    low, high = code.made_by(words[0], "low"), code.made_by(words[1], "high")
    return (
        low.ins[0] if low and high and low.ins == high.ins else code.op("pair", *words, wide=True)
    )


def element(code: Code, value: Value, index: int = 0) -> Reg:
    if value.elements is not None:
        return value.elements[index]
    bits = value.scalar.bits
    if bits > 64:
        raise Unsupported(f"this operation on {bits}-bit values")
    held = words(code, value)
    if value.plain.count == 1 and bits % 8 == 0:
        return join(code, held)
    return join(code, bit_fields(code, held, index * bits, bits))


def elements(code: Code, value: Value) -> list[Reg]:
    if value.elements is not None and isinstance(value.type, Scalar):
        return [value.elements[0]]
    return [element(code, value, index) for index in range(value.plain.count)]


def words(code: Code, value: Value) -> list[Reg]:
    if value.words is not None:
        return list(value.words)
    packed: list[Reg] = []
    used, bits = 0, value.scalar.bits
    for reg in elements(code, value):
        for at, part in zip((0, 32), split(code, reg), strict=False):
            width = min(32, bits - at)
            if used:
                packed[-1] = code.op("append", packed[-1], part, imms=(used,))
            if not used or used + width > 32:
                packed.append(bit_field(code, [part], 32 - used, used) if used else part)
            used = (used + width) % 32
    return packed


def _is_passed_as_words(type_: Plain) -> bool:
    bits = type_.element.bits
    return bits > 64 or (isinstance(type_, Vector) and bits in (8, 16))


def parts(code: Code, value: Value) -> list[Reg]:
    """The registers that carry a value across an edge or a call."""
    if not isinstance(value.type, Plain):
        return [reg for member in value.members for reg in parts(code, member)]
    return words(code, value) if _is_passed_as_words(value.type) else elements(code, value)


def part_bits(type_: Type) -> list[int]:
    if not isinstance(type_, Plain):
        return [bits for field in type_.fields for bits in part_bits(field)]
    if _is_passed_as_words(type_):
        return [min(32, type_.bits - at) for at in range(0, type_.bits, 32)]
    return [type_.element.bits] * type_.count


def from_parts(type_: Type, regs: Iterator[Reg]) -> Value:
    if not isinstance(type_, Plain):
        return Value(type_, members=[from_parts(field, regs) for field in type_.fields])
    taken = [next(regs) for _ in part_bits(type_)]
    return Value(type_, words=taken) if _is_passed_as_words(type_) else Value(type_, taken)


def from_leaves(type_: Type, leaves: Iterator[Value]) -> Value:
    if isinstance(type_, Plain):
        return next(leaves)
    return Value(type_, members=[from_leaves(field, leaves) for field in type_.fields])


def leaf_values(value: Value) -> Iterator[Value]:
    if isinstance(value.type, Plain):
        yield value
    for member in value.members:
        yield from leaf_values(member)


def fresh(code: Code, type_: Type) -> Value:
    return from_parts(type_, (code.register(bits > 32) for bits in part_bits(type_)))


def undefined(code: Code, type_: Type) -> Value:
    return from_parts(type_, map(code.undefined, part_bits(type_)))


def zero(code: Code, type_: Type) -> Value:
    return from_parts(type_, (code.literal(0, bits > 32) for bits in part_bits(type_)))


def literal(code: Code, type_: Scalar, bits: int) -> Value:
    if type_.bits <= 64:
        return Value(type_, [code.literal(bits, type_.bits > 32)])
    return Value(type_, words=[code.literal(bits >> at) for at in range(0, type_.bits, 32)])


def bit_cast(code: Code, value: Value, type_: Plain) -> Value:
    if value.plain.count == type_.count and value.elements is not None:
        return Value(type_, value.elements)
    return Value(type_, words=words(code, value))


def known(code: Code, value: Value) -> int:
    """The value of an operand that must be a constant."""
    regs = words(code, value)
    if any(reg not in code.literals for reg in regs):
        raise Unsupported("a non-constant value for an operand that must be constant")
    return sum(code.literals[reg] << 32 * index for index, reg in enumerate(regs))
