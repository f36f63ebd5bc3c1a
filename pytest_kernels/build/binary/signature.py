"""Reads C++ types from the tables that our signature.h puts in a code object."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.device.instance import CLayout, CPointer, CScalar, CStruct, CType, CUntyped

_ROW_BYTES = 40


class Kind(IntEnum):
    OTHER = 0
    BOOL = 1
    SIGNED = 2
    UNSIGNED = 3
    FLOAT = 4
    POINTER = 5
    CONST_POINTER = 6
    ARRAY = 7
    STRUCT = 8
    # signature.h never gives this.
    UNTYPED = 9


class Node(NamedTuple):
    """A type and its parts. It is stored as a JSON list."""

    kind: int
    size: int
    offset: int
    length: int
    spelling: str
    parts: Sequence[Sequence[Any]]


_NUMBERS: dict[int, str] = {Kind.SIGNED: "int", Kind.UNSIGNED: "uint", Kind.FLOAT: "fp"}
_BY_SPELLING = {
    "fp16": r"__half|_Float16|__fp16|c10::Half",
    "bf16": r"(__hip|hip|__nv)_bfloat16|__bf16|c10::BFloat16",
    "fp8": r"__(hip|nv)_fp8_e4m3(_fnuz)?|pk::float8<3, \w+>",
    "bf8": r"__(hip|nv)_fp8_e5m2(_fnuz)?|pk::float8<2, \w+>",
}
# A pointer to one of these types accepts a buffer of any dtype.
_RAW_BYTES = ("char", "std::byte")
_VECTOR = re.compile(
    r"HIP_vector_type<(unsigned )?(char|short|int|long|long long|float|double), (\d)U?>"
)
_VECTOR_NAME = re.compile(r"u?(char|short|int|long|longlong|float|double)\d")


def read(elf: Elf, address: int) -> Node:
    def rows() -> Iterator[tuple[int, ...]]:
        for start in range(address, 1 << 64, _ROW_BYTES):
            yield tuple(elf.word(start + at) for at in range(0, _ROW_BYTES, 8))

    def node(rest: Iterator[tuple[int, ...]]) -> Node:
        kind, size, offset, length, text = next(rest)
        count = length if kind == Kind.STRUCT else int(kind >= Kind.POINTER)
        parts = [node(rest) for _ in range(count)]
        return Node(kind, size, offset, length, _spelling(elf.text(text)), parts)

    return node(rows())


def _spelling(function: str) -> str:
    """Extracts the type from a function name such as `... spell() [T = const float *]`."""
    name = function.partition("T = ")[2].removesuffix("]")
    name = _VECTOR.sub(lambda m: f"{'u' if m[1] else ''}{m[2].replace(' ', '')}{m[3]}", name)
    return name.replace(" *", "*")


def parts(node: Node) -> list[Node]:
    return [Node(*part) for part in node.parts]


def dtype(node: Node) -> str | None:
    if node.kind == Kind.BOOL:
        return "bool"
    if node.kind in _NUMBERS:
        return f"{_NUMBERS[node.kind]}{node.size * 8}"
    return next(
        (name for name, cxx in _BY_SPELLING.items() if re.fullmatch(cxx, node.spelling)), None
    )


def element(node: Node) -> str | None:
    """The dtype of a number, or of the numbers in an array."""
    return element(parts(node)[0]) if node.kind == Kind.ARRAY else dtype(node)


def _layout(node: Node) -> CLayout:
    count = node.length if node.kind == Kind.ARRAY else 1
    has_members = node.kind in (Kind.ARRAY, Kind.STRUCT) and not dtype(node)
    members = tuple((part.offset, count, _layout(part)) for part in parts(node) if has_members)
    is_vector = bool(_VECTOR_NAME.fullmatch(node.spelling))
    return CLayout(node.spelling, node.size, dtype(node), members, is_vector)


def ctype(node: Node) -> CType:
    if name := dtype(node):
        return CScalar(name, node.size)
    if node.kind in (Kind.POINTER, Kind.CONST_POINTER):
        (pointee,) = parts(node)
        name = None if pointee.spelling in _RAW_BYTES else dtype(pointee)
        struct = _layout(pointee) if pointee.size and not dtype(pointee) else None
        return CPointer(name, node.kind == Kind.CONST_POINTER, node.size, struct, node.spelling)
    if node.kind == Kind.ARRAY:
        item = ctype(parts(node)[0])
        return CStruct(tuple((i * item.size, item) for i in range(node.length)), node.size)
    if node.kind == Kind.STRUCT:
        return CStruct(tuple((part.offset, ctype(part)) for part in parts(node)), node.size)
    return (CUntyped if node.kind == Kind.UNTYPED else CStruct)(None, node.size)
