"""Bit fields and truth tables. An undefined bit spoils only the bits that depend on it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg


def shift_clamped(code: Code, name: str, bits: int, value: Reg, amount: Reg) -> Reg:
    """Shift by a 32-bit amount. One above the width counts as the width."""
    if amount in code.literals:
        if code.literals[amount] >= bits and name != "ashr":
            return code.like(value, 0)
        by = code.like(value, min(code.literals[amount], bits - 1))
        return integers.binary(code, name, bits, value, by)
    by = code.op("umin32", amount, code.literal(bits - 1)) if name == "ashr" else amount
    shifted = integers.binary(code, name, bits, value, integers.resize(code, by, 32, max(bits, 32)))
    if name == "ashr":
        return shifted
    return code.select(code.op("ult32", amount, code.literal(bits)), shifted, code.like(value, 0))


def mask(code: Code, bits: int, start: Reg, width: Reg) -> Reg:
    """`width` ones from bit `start` upwards, as far as they fit in 32 or 64 bits."""
    ones = code.literal(-1, bits > 32)
    if start in code.literals and width in code.literals:
        start_at, count = (min(code.literals[reg], bits) for reg in (start, width))
        return code.like(ones, (1 << count) - 1 << start_at)
    low = invert(code, bits, shift_clamped(code, "shl", bits, ones, width))
    return shift_clamped(code, "shl", bits, low, start)


def invert(code: Code, bits: int, a: Reg) -> Reg:
    ones = (1 << bits) - 1
    if a in code.literals:
        return code.like(a, code.literals[a] ^ ones)
    return code.sized("xor", a, code.like(a, ones))


def merge(code: Code, bits: int, chosen: Reg, yes: Reg, no: Reg) -> Reg:
    """The bits of `yes` where `chosen` has ones, and those of `no` elsewhere."""
    kept = code.sized("and", no, invert(code, bits, chosen))
    return code.sized("or", code.sized("and", yes, chosen), kept)


def extend(code: Code, bits: int, value: Reg, width: Reg, is_signed: bool) -> Reg:
    """Extend the low `width` bits to 32 or 64. No bits give 0, and too many give `value`."""
    if not is_signed:
        return code.sized("and", value, mask(code, bits, ZERO, width))
    if width in code.literals:
        count = min(code.literals[width], bits)
        return integers.sign_extend(code, value, count) if count else code.like(value, 0)
    spare = code.op("sub32", code.literal(bits), code.op("umin32", width, code.literal(bits)))
    return shift_clamped(code, "ashr", bits, shift_clamped(code, "shl", bits, value, spare), spare)


def field(code: Code, word: Reg, start: int, width: int, is_signed: bool) -> Reg:
    """Part of a word, extended to 32 bits."""
    if is_signed:
        top = integers.shift(code, "shl", word, 32 - start - width)
        return integers.shift(code, "ashr", top, 32 - width)
    return word if width == 32 else code.op("extract", word, imms=(start, width))


def pack(code: Code, fields: Sequence[Reg], width: int) -> Reg:
    """A word of zero-extended fields, of which the first is the lowest."""
    word = fields[0]
    for index, part in enumerate(fields[1:], 1):
        word = code.op("append", word, part, imms=(index * width,))
    return word


def zero_if_defined(code: Code, reg: Reg) -> Reg:
    """A 32-bit zero, all of whose bits are undefined if any bit of `reg` is."""
    differs = code.sized("ne", code.sized("xor", reg, reg), code.like(reg, 0), wide=False)
    return code.select(differs, code.literal(-1), ZERO)


def by_table(code: Code, table: int, bits: int, operands: Sequence[Reg]) -> Reg:
    """Apply a truth table to each bit. The first operand gives the top bit of the table's index."""
    rows = list(itertools.product((0, 1), repeat=len(operands)))
    true = {row for index, row in enumerate(rows) if table >> index & 1}
    flips = []
    for n, operand in enumerate(operands):
        # An operand that always flips the result is cheaper as an exclusive or.
        if all((row in true) != (_with(row, n, 1 - row[n]) in true) for row in rows):
            flips.append(operand)
            true = {row for row in rows if _with(row, n, 0) in true}
    # With every prime implicant, a result is defined whenever its defined operands decide it.
    terms = [
        [reg if want else invert(code, bits, reg) for n, want in cube for reg in [operands[n]]]
        for cube in _prime_implicants(rows, true)
    ]
    products = [_fold(code, "and32", term, code.literal((1 << bits) - 1)) for term in terms]
    return _fold(code, "xor32", [_fold(code, "or32", products, ZERO), *flips], ZERO)


def _with(row: tuple[int, ...], index: int, value: int) -> tuple[int, ...]:
    return (*row[:index], value, *row[index + 1 :])


def _prime_implicants(
    rows: Sequence[tuple[int, ...]], true: set[tuple[int, ...]]
) -> list[list[tuple[int, int]]]:
    """The least sets of (operand, value) that make the result true."""
    cubes = (
        {(n, want) for n, want in enumerate(wants) if want is not None}
        for wants in itertools.product((0, 1, None), repeat=len(rows[0]))
    )
    implicants = [c for c in cubes if all(row in true for row in rows if c <= {*enumerate(row)})]
    return [sorted(cube) for cube in implicants if not any(other < cube for other in implicants)]


def _fold(code: Code, name: str, regs: Sequence[Reg], identity: Reg) -> Reg:
    needed = [reg for reg in regs if reg != identity]
    return functools.reduce(functools.partial(code.op, name), needed) if needed else identity
