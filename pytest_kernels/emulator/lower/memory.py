"""Addresses, loads, stores, atomics and fences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_kernels.emulator.lower import integers, types, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg, signed
from pytest_kernels.emulator.lower.types import LDS, PRIVATE, Plain, Scalar, Type
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import LDS_APERTURE, PRIVATE_APERTURE, Unsupported

PLAIN, WAVE, BLOCK, AGENT, VOLATILE = range(5)
# Indices into an access's `imms`; see core/ops/access.h.
DISPLACEMENT, SIZE, ALIGN, SCOPE, ROLES, NUMBER, OPERATION = range(7)

# These two lists are in the order of the enums in core/ops/atomics.cpp.
OPERATIONS = (
    "xchg cmpxchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap usub_cond usub_sat "
    "rsub mask_or wrap fadd fsub fmax fmin"
).split()
_BITWISE = frozenset("xchg cmpxchg and nand or xor".split())
_ATOMIC_TYPES = ("int", "half", "bfloat", "float", "double")

APERTURES = {LDS: LDS_APERTURE, PRIVATE: PRIVATE_APERTURE}
_SUFFIXES = {0: "flat", 1: "flat", 4: "flat", LDS: "lds", PRIVATE: "private"}
_SCOPES = {"": AGENT, "agent": AGENT, "wavefront": WAVE, "singlethread": WAVE}
_MAX_ACCESS_BYTES = 64


@dataclass(frozen=True)
class Place:
    """The address and attributes of an access.

    Lanes where `condition` is false read 0 and write nothing.
    """

    address: Reg
    space: int
    align: int
    scope: int = PLAIN
    condition: Reg = TRUE
    displacement: int = 0

    def plus(self, offset: int) -> Place:
        if not offset:
            return self
        align = min(self.align, offset & -offset)
        return replace(self, displacement=self.displacement + offset, align=align)


def place_of(code: Code, pointer: Value, align: int, scope: int = PLAIN) -> Place:
    return Place(values.element(code, pointer), pointer.scalar.space, align, scope)


def scope_named(syncscope: str) -> int:
    return _SCOPES.get(syncscope.removesuffix("one-as").strip("-"), BLOCK)


def cast_pointer(code: Code, reg: Reg, space: int, to_space: int) -> Reg:
    """Cast a pointer between address spaces. A null LDS or private pointer is all ones."""
    if space not in _SUFFIXES or to_space not in _SUFFIXES:
        raise Unsupported(f"a cast from address space {space} to {to_space}")
    if space in APERTURES:
        flat = code.op("pair", reg, code.literal(APERTURES[space]), wide=True)
        if code.literals.get(reg, 0xFFFFFFFF) != 0xFFFFFFFF:
            return flat
        return code.select(code.op("eq32", reg, code.literal(-1)), code.like(flat, 0), flat)
    if to_space in APERTURES:
        is_null = code.op("eq64", reg, code.like(reg, 0))
        return code.select(is_null, code.literal(-1), code.op("low", reg))
    return reg


def without_offset(code: Code, address: Reg) -> tuple[Reg, int]:
    total = code.made_by(address, "add32", "add64")
    if total and total.ins[1] in code.literals:
        return total.ins[0], code.literals[total.ins[1]]
    return address, 0


def _add_scaled(code: Code, address: Reg, index: Reg, bits: int, stride: int) -> Reg:
    if not code.wide[address]:
        index = integers.resize(code, index, bits, 32, is_signed=True)
        return code.op("add_scaled32", address, index, imms=(stride,))
    index = integers.resize(code, index, bits, 64, is_signed=True)
    name = "add_scaled64"
    if widening := code.made_by(index, "sext", "zext"):
        name = "add_scaled_signed" if widening.name == "sext" else "add_scaled_unsigned"
        index = widening.ins[0]
    return code.op(name, address, index, imms=(stride,), wide=True)


def element_pointer(code: Code, base: Reg, type_: Type, indices: Sequence[tuple[Reg, int]]) -> Reg:
    """Lower a getelementptr.

    Constant offsets are summed into one final addition, which an access can fold into its
    displacement.
    """
    address, offset = without_offset(code, base)
    type_ = types.Array(type_, 0)
    for index, bits in indices:
        type_, stride, start = types.step(type_, code.literals.get(index))
        offset += start
        if index in code.literals:
            offset += stride * signed(code.literals[index], bits)
        elif stride:
            address = _add_scaled(code, address, index, bits, stride)
    return code.sized("add", address, code.like(address, offset)) if offset else address


def _access(
    code: Code,
    verb: str,
    place: Place,
    size: int,
    ins: Sequence[Reg] = (),
    imms: Sequence[int] = (),
) -> list[Reg]:
    if place.space not in _SUFFIXES:
        raise Unsupported(f"an access to address space {place.space}")
    address, offset = without_offset(code, place.address)
    offset = signed(offset + place.displacement, 64 if code.wide[address] else 32)
    outs = [code.register() for _ in range(0 if verb == "store" else values.word_count(8 * size))]
    code.emit(
        f"{verb}_{_SUFFIXES[place.space]}",
        [address, place.condition, *ins],
        outs,
        [offset, size, place.align, place.scope, 0, 0, *imms],
    )
    return outs


def where_misaligned(code: Code, place: Place) -> Place:
    """An access that only misaligned lanes make, and so a check of alignment alone."""
    low = code.op("add32", values.split(code, place.address)[0], code.literal(place.displacement))
    excess = code.op("and32", low, code.literal(place.align - 1))
    return replace(place, condition=code.select(place.condition, excess, ZERO))


def _pieces(size: int) -> Iterator[tuple[int, int]]:
    """Split an access into (offset, size) pieces. The core cannot take a last word of 3 bytes."""
    body = size - (size % 4 == 3)
    for at in range(0, body, _MAX_ACCESS_BYTES):
        yield at, min(_MAX_ACCESS_BYTES, body - at)
    if body < size:
        yield body, 1


def load_words(code: Code, place: Place, size: int) -> list[Reg]:
    words: list[Reg] = []
    for at, count in _pieces(size):
        loaded = _access(code, "load", place.plus(at), count)
        words += [code.op("append", words.pop(), *loaded, imms=(16,))] if at % 4 else loaded
    return words


def store_words(code: Code, place: Place, size: int, words: Sequence[Reg]) -> None:
    for at, count in _pieces(size):
        stored = words[at // 4 : at // 4 + values.word_count(8 * count)]
        if at % 4:
            stored = [values.bit_field(code, stored, 16, 8)]
        _access(code, "store", place.plus(at), count, stored)


def _stored_bytes(type_: Plain) -> int:
    return -(-type_.bits // 8)


def load(code: Code, place: Place, type_: Type) -> Value:
    if isinstance(type_, Plain):
        return _joined(code, Value(type_, words=load_words(code, place, _stored_bytes(type_))))
    loaded = [
        Value(leaf, words=load_words(code, place.plus(at), _stored_bytes(leaf)))
        for at, leaf in types.leaves(type_)
    ]
    return values.from_leaves(type_, (_joined(code, value) for value in loaded))


def _joined(code: Code, value: Value) -> Value:
    """Joins a scalar's words now, so that every block that uses it need not do so again."""
    if not isinstance(value.type, Scalar) or value.type.bits > 64:
        return value
    whole_bytes = value.words if value.type.bits % 8 == 0 else None
    return Value(value.type, [values.element(code, value)], whole_bytes)


def store(code: Code, place: Place, value: Value) -> None:
    for (at, type_), leaf in zip(types.leaves(value.type), values.leaf_values(value), strict=True):
        store_words(code, place.plus(at), _stored_bytes(type_), values.words(code, leaf))


def update(
    code: Code, place: Place, operation: str, operand: Value, *expected: Value, is_ptx: bool = False
) -> Value:
    """An atomic read-modify-write. Returns the old value.

    In PTX, an fp32 sum in global memory flushes subnormals, and narrow floats have one NaN.
    """
    type_ = operand.plain
    if operation not in OPERATIONS or type_.bits > 64:
        raise Unsupported(f"the {type_.bits}-bit atomic `{operation}`")
    if type_.count > 1 and operation[0] != "f" and operation not in _BITWISE:
        raise Unsupported(f"the atomic `{operation}` on a vector")
    kind = _ATOMIC_TYPES.index(type_.element.kind) if operation[0] == "f" else 0
    ins = [word for value in (operand, *expected) for word in values.words(code, value)]
    imms = OPERATIONS.index(operation), kind, is_ptx
    return Value(type_, words=_access(code, "atomic", place, type_.bits // 8, ins, imms))


def fence(code: Code, scope: int, acquires: bool, releases: bool) -> None:
    if scope == WAVE:
        return
    if releases and code.waits:
        code.emit("wait_builtins")
    if acquires or releases:
        code.emit("fence", imms=(scope == AGENT, acquires, releases))
