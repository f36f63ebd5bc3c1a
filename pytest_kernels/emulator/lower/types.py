"""IR types, with the sizes and alignments of the AMDGPU data layout."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

FLAT, GLOBAL, LDS, CONSTANT, PRIVATE = 0, 1, 3, 4, 5
_POINTER_BITS = {2: 32, LDS: 32, PRIVATE: 32, 6: 32, 7: 160, 8: 128, 9: 192}


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@dataclass(frozen=True)
class Scalar:
    kind: str  # int, ptr, or a float's name
    bits: int
    space: int = FLAT

    @property
    def align(self) -> int:
        natural = _power_of_two(-(-self.bits // 8))
        return natural if self.kind == "ptr" else min(natural, 8)

    @property
    def size(self) -> int:
        return round_up(-(-self.bits // 8), self.align)

    @property
    def element(self) -> Scalar:
        return self

    @property
    def count(self) -> int:
        return 1


@dataclass(frozen=True)
class Vector:
    element: Scalar
    count: int

    @property
    def bits(self) -> int:
        return self.element.bits * self.count

    @property
    def align(self) -> int:
        return _power_of_two(-(-self.bits // 8))

    @property
    def size(self) -> int:
        return self.align


@dataclass(frozen=True)
class Array:
    member: Type
    count: int

    @property
    def align(self) -> int:
        return self.member.align

    @property
    def size(self) -> int:
        return self.member.size * self.count

    @property
    def fields(self) -> tuple[Type, ...]:
        return (self.member,) * self.count

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple(self.member.size * index for index in range(self.count))


@dataclass(frozen=True)
class Struct:
    fields: tuple[Type, ...]
    packed: bool = False

    @cached_property
    def align(self) -> int:
        return 1 if self.packed else max((field.align for field in self.fields), default=1)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        offsets, end = [], 0
        for field in self.fields:
            offsets.append(round_up(end, 1 if self.packed else field.align))
            end = offsets[-1] + field.size
        return tuple(offsets)

    @cached_property
    def size(self) -> int:
        return round_up(self.offsets[-1] + self.fields[-1].size, self.align) if self.fields else 0


Plain = Scalar | Vector
Type = Scalar | Vector | Array | Struct

VOID = Struct(())
I1, I8, I16, I32, I64 = (Scalar("int", bits) for bits in (1, 8, 16, 32, 64))
HALF, BFLOAT = Scalar("half", 16), Scalar("bfloat", 16)
FLOAT, DOUBLE = Scalar("float", 32), Scalar("double", 64)


@cache
def pointer(space: int = FLAT) -> Scalar:
    return Scalar("ptr", _POINTER_BITS.get(space, 64), space)


def leaves(type_: Type, offset: int = 0) -> Iterator[tuple[int, Plain]]:
    """The scalars and vectors within a type, with their offsets."""
    if isinstance(type_, Plain):
        yield offset, type_
        return
    for at, field in zip(type_.offsets, type_.fields, strict=True):
        yield from leaves(field, offset + at)


def step(type_: Type, field: int | None) -> tuple[Type, int, int]:
    """Apply one getelementptr index. Returns the type reached, the stride and a fixed offset."""
    if isinstance(type_, Struct):
        return type_.fields[field or 0], 0, type_.offsets[field or 0]
    member = type_.member if isinstance(type_, Array) else type_.element
    return member, member.size, 0
