"""Integers wider than 64 bits (from `__int128` or merged accesses), held as 32-bit words."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.lower.values import bit_fields, word_count
from pytest_kernels.emulator.program import Unsupported

Words = Sequence[Reg]


def _sign_filled(code: Code, a: Words, bits: int, count: int) -> list[Reg]:
    top = integers.sign_extend(code, a[-1], (bits - 1) % 32 + 1)
    return [*a[:-1], top, *[integers.shift(code, "ashr", top, 31)] * count]


def resize(code: Code, a: Words, bits: int, to_bits: int, is_signed: bool) -> list[Reg]:
    if is_signed:
        a = _sign_filled(code, a, bits, word_count(to_bits))
    return bit_fields(code, a, 0, to_bits)


def _shift_by(code: Code, name: str, bits: int, a: Words, by: int) -> list[Reg]:
    if name == "shl":
        return bit_fields(code, [ZERO] * len(a) + list(a), 32 * len(a) - by, bits)
    return bit_fields(code, _sign_filled(code, a, bits, len(a)) if name == "ashr" else a, by, bits)


def _shift(code: Code, name: str, bits: int, a: Words, amount: Reg) -> Words:
    if amount in code.literals:
        return _shift_by(code, name, bits, a, code.literals[amount] % bits)
    for bit in range((bits - 1).bit_length()):
        is_set = code.op("extract", amount, imms=(bit, 1))
        moved = _shift_by(code, name, bits, a, 1 << bit)
        a = [code.select(is_set, yes, no) for yes, no in zip(moved, a, strict=True)]
    return a


def _sum(code: Code, columns: Sequence[Sequence[Reg]], carry: Reg) -> list[Reg]:
    words = []
    for column in columns:
        total = code.op("zext", carry, wide=True)
        for word in column:
            total = code.sized("add", total, code.op("zext", word, wide=True))
        words.append(code.op("low", total))
        carry = code.op("high", total)
    return words


def _product(code: Code, a: Words, b: Words) -> list[Reg]:
    columns: list[list[Reg]] = [[] for _ in range(len(a) + 1)]
    for i, x in enumerate(a):
        for j, y in enumerate(b[: len(a) - i]):
            if ZERO not in (x, y):
                term = code.sized("mul", *(code.op("zext", word, wide=True) for word in (x, y)))
                columns[i + j].append(code.op("low", term))
                columns[i + j + 1].append(code.op("high", term))
    return _sum(code, columns[:-1], ZERO)


def binary(code: Code, name: str, bits: int, a: Words, b: Words) -> Words:
    if name in ("and", "or", "xor"):
        return [code.sized(name, x, y) for x, y in zip(a, b, strict=True)]
    if name in ("shl", "lshr", "ashr"):
        return _shift(code, name, bits, a, b[0])
    if name == "mul":
        return bit_fields(code, _product(code, a, b), 0, bits)
    if name not in ("add", "sub"):
        raise Unsupported(f"`{name}` on {bits}-bit integers")
    if name == "sub":
        b = [code.op("xor32", word, code.literal(-1)) for word in b]
    total = _sum(code, list(zip(a, b, strict=True)), TRUE if name == "sub" else ZERO)
    return bit_fields(code, total, 0, bits)


def compare(code: Code, predicate: str, bits: int, a: Words, b: Words) -> Reg:
    """Compare two wide integers by the most significant word in which they differ."""
    unsigned = predicate.replace("s", "u")
    result = integers.compare(code, unsigned, 32, a[0], b[0])
    for index in range(1, len(a)):
        is_top = index == len(a) - 1
        how, width = (predicate, bits - 32 * index) if is_top else (unsigned, 32)
        here = integers.compare(code, how, width, a[index], b[index])
        result = code.select(code.op("eq32", a[index], b[index]), result, here)
    return result
