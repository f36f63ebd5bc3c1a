"""AMD's instructions on the bytes, halves and bit fields of a word."""

from __future__ import annotations

import functools
from collections.abc import Callable

from pytest_kernels.emulator.lower import bitwise, floats, integers, values
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, Scalar

# Makes a launch fail as not emulated, for the given reason, in the lanes where a condition holds.
Refuse = Callable[[str, Reg], None]


def fields(code: Code, word: Reg, bits: int) -> list[Reg]:
    return [values.bit_field(code, [word], at, bits) for at in range(0, 32, bits)]


def bit_field(code: Code, source: Reg, offset: Reg, width: Reg, is_signed: bool) -> Reg:
    """`bfe`. Only the low 5 bits of the offset and width count, or 6 for a 64-bit source."""
    bits, right = 64 if code.wide[source] else 32, "ashr" if is_signed else "lshr"
    if bits == 32 and offset in code.literals and width in code.literals:
        start = code.literals[offset] % 32
        count = min(code.literals[width] % 32, 32 - start)
        return bitwise.field(code, source, start, count, is_signed) if count else ZERO
    offset, width = (
        integers.resize(code, code.op("and32", reg, code.literal(bits - 1)), 32, bits)
        for reg in (offset, width)
    )
    spare = code.sized("sub", code.like(source, bits), width)
    field = code.sized(right, code.sized("shl", code.sized(right, source, offset), spare), spare)
    is_empty = code.sized("eq", width, code.like(source, 0), wide=False)
    return code.select(is_empty, code.like(source, 0), field)


def permute_bytes(code: Code, high: Reg, low: Reg, selectors: Reg) -> Reg:
    """Selectors 0-7 pick a byte and 8-11 the sign of a 16-bit half; 12 gives 0, higher 0xff."""

    def choice(index: int) -> Reg:
        if index < 8:
            return values.bit_field(code, [low, high], 8 * index, 8)
        if index < 12:
            return integers.binary(code, "ashr", 8, choice(2 * index - 15), code.literal(7))
        return code.literal(0 if index == 12 else 0xFF)

    def pick(selector: Reg) -> Reg:
        if selector in code.literals:
            return choice(code.literals[selector])
        chosen = choice(13)
        for index in range(13):
            is_chosen = code.op("eq32", selector, code.literal(index))
            chosen = code.select(is_chosen, choice(index), chosen)
        return chosen

    def half(pair: Reg) -> Reg:
        first, second = divmod(code.literals.get(pair, 0), 256)[::-1]
        if second == first + 1 < 8:
            return values.bit_field(code, [low, high], 8 * first, 16)
        return bitwise.pack(code, list(map(pick, fields(code, pair, 8)[:2])), 8)

    return bitwise.pack(code, list(map(half, fields(code, selectors, 16))), 16)


def sum_of_differences(code: Code, first: Reg, second: Reg, bits: int, skips_zeros: bool) -> Reg:
    total = ZERO
    for a, b in zip(fields(code, first, bits), fields(code, second, bits), strict=True):
        counts = code.op("ne32", b, ZERO) if skips_zeros else TRUE
        difference = code.op("sub32", code.op("umax32", a, b), code.op("umin32", a, b))
        total = code.op("add32", total, code.op("mul32", difference, counts))
    return total


def average_bytes(code: Code, *words: Reg) -> Reg:
    """The low bit of each byte of the third word says whether to round up."""

    def average(at: int) -> Reg:
        terms = (values.bit_field(code, [words[n]], at, bits) for n, bits in enumerate((8, 8, 1)))
        total = functools.reduce(functools.partial(code.op, "add32"), terms)
        return integers.shift(code, "lshr", total, 1)

    return bitwise.pack(code, [average(at) for at in range(0, 32, 8)], 8)


def saturated_half(code: Code, word: Reg, is_signed: bool) -> Reg:
    if is_signed:
        return integers.saturate(code, word, 16, True)
    return integers.wrap(code, code.op("umin32", word, code.literal(0xFFFF)), 16)


def normalized(code: Code, type_: Scalar, reg: Reg, is_signed: bool) -> Reg:
    """The 16-bit integer whose largest value stands for 1.0."""
    lowest, highest = (-32767, 32767) if is_signed else (0, 65535)
    wide, scale = floats.convert(code, reg, type_, DOUBLE), floats.constant(code, DOUBLE, highest)
    rounded = code.sized("rint", code.sized("fmul", wide, scale))
    whole = floats.to_integer(code, rounded, DOUBLE, 32, is_signed=True)
    return integers.saturate(code, code.op("smax32", whole, code.literal(lowest)), 16, is_signed)


def insert_float_as_byte(code: Code, value: Reg, slot: Reg, word: Reg, refuse: Refuse) -> Reg:
    cut, rounded = (
        integers.saturate(code, floats.to_integer(code, reg, FLOAT, 32, is_signed=True), 8, False)
        for reg in (value, code.sized("rint", value))
    )
    # The ISA guides do not say whether this instruction truncates or rounds.
    refuse("`v_cvt_pk_u8_f32` of a value that rounds up", code.op("ne32", cut, rounded))
    slot = integers.wrap(code, slot, 2)
    is_chosen = (code.op("eq32", slot, code.literal(n)) for n in range(4))
    pairs = zip(is_chosen, fields(code, word, 8), strict=True)
    return bitwise.pack(code, [code.select(flag, cut, byte) for flag, byte in pairs], 8)


def shift_to_bytes(code: Code, a: Reg, b: Reg, amount: Reg, is_signed: bool) -> Reg:
    shifted = (code.op("ashr32", reg, amount) for reg in (a, b))
    return bitwise.pack(code, [integers.saturate(code, reg, 8, is_signed) for reg in shifted], 8)


def sixteenths(code: Code, word: Reg) -> Reg:
    whole = floats.from_integer(code, integers.wrap(code, word, 4), 4, FLOAT, is_signed=True)
    return code.sized("fmul", whole, floats.constant(code, FLOAT, 1 / 16))


def next_random(code: Code, state: Reg) -> Reg:
    taps = code.op("and32", integers.shift(code, "ashr", state, 31), code.literal(197))
    return code.op("xor32", integers.shift(code, "shl", state, 1), taps)
