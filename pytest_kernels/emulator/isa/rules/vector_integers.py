"""The vector ALU's moves, and its arithmetic and comparisons of integers."""

from __future__ import annotations

from pytest_kernels.emulator.isa.alu import Alu, computes
from pytest_kernels.emulator.lower import bitwise, integers
from pytest_kernels.emulator.lower.code import TRUE, ZERO, Reg


@computes("v_mov_b(?:32|64)", "T = T")
def _move(alu: Alu, a: Reg) -> Reg:
    return a


@computes("v_cndmask_b32", "T = T T mask")
def _select(alu: Alu, no: Reg, yes: Reg, flag: Reg) -> Reg:
    return alu.code.select(flag, yes, no)


def _sign(alu: Alu) -> str:
    return "s" if alu.is_signed else "u"


@computes("v_(add|sub)(rev)?_[iu](?:16|32)", "T = T T")
def _add(alu: Alu, name: str, reverses: str, *terms: Reg) -> Reg:
    a, b = terms[::-1] if reverses else terms
    if alu.clamps():
        return integers.saturating(alu.code, _sign(alu) + name, alu.bits, a, b)
    return alu.code.op(f"{name}32", a, b)


@computes("v_(add|sub)(rev)?_co_u32", "T mask = T T")
@computes("v_(add|sub)[cb](rev)?_co_u32", "T mask = T T mask")
def _add_with_carry(alu: Alu, name: str, reverses: str, *terms: Reg) -> tuple[Reg, Reg]:
    code = alu.code
    a, b = terms[1::-1] if reverses else terms[:2]
    total, carry = code.op(f"{name}32", a, b), integers.overflows(code, f"u{name}", 32, a, b)
    for earlier in terms[2:]:
        carry = code.op("or32", carry, integers.overflows(code, f"u{name}", 32, total, earlier))
        total = code.op(f"{name}32", total, earlier)
    if alu.clamps():
        total = code.select(carry, code.literal(-1 if name == "add" else 0), total)
    return total, carry


@computes("v_add3_u32", "T = T T T")
def _add_three(alu: Alu, a: Reg, b: Reg, c: Reg) -> Reg:
    return alu.code.op("add32", alu.code.op("add32", a, b), c)


@computes("v_mul_lo_u(?:16|32)", "T = T T")
def _multiply(alu: Alu, a: Reg, b: Reg) -> Reg:
    return alu.code.op("mul32", a, b)


def _wide_product(alu: Alu, a: Reg, b: Reg) -> Reg:
    factors = (integers.resize(alu.code, reg, 32, 64, alu.is_signed) for reg in (a, b))
    return alu.code.sized("mul", *factors)


@computes("v_mul_hi_[iu]32", "T = T T")
def _multiply_high(alu: Alu, a: Reg, b: Reg) -> Reg:
    return alu.code.op("high", _wide_product(alu, a, b))


@computes("v_mul_hi_[iu]32_[iu]24", "R = R R")
def _multiply_24_high(alu: Alu, a: Reg, b: Reg) -> Reg:
    return alu.code.op("high", integers.product_of_24_bits(alu.code, a, b, alu.is_signed))


@computes("v_mul_[iu](32)_[iu](24)", "R = R R")
@computes("v_mad_[iu](32)_[iu](24)", "R = R R R")
@computes("v_mad_[iu](32)_[iu](16)", "R = T T R")
@computes("v_mad_(?:legacy_)?[iu]((16))", "T = T T T")
def _multiply_narrow(alu: Alu, sum_bits: str, factor_bits: str, *terms: Reg) -> Reg:
    code, bits, is_signed = alu.code, int(sum_bits), alu.is_signed
    a, b = (bitwise.field(code, reg, 0, int(factor_bits), is_signed) for reg in terms[:2])
    clamps = alu.clamps()
    total = _wide_product(alu, a, b) if clamps else code.op("mul32", a, b)
    for addend in terms[2:]:
        addend = integers.resize(code, addend, bits, 64, is_signed) if clamps else addend
        total = code.sized("add", total, addend)
    return integers.saturate(code, total, bits, is_signed) if clamps else total


@computes("v_mad_[iu]64_[iu]32", "R mask = T T R")
def _multiply_wide(alu: Alu, a: Reg, b: Reg, c: Reg) -> tuple[Reg, Reg]:
    """The carry is bit 64 of the exact sum."""
    code, product, name = alu.code, _wide_product(alu, a, b), f"{_sign(alu)}add"
    total = product if code.literals.get(c) == 0 else code.sized("add", product, c)
    carry = integers.overflows(code, name, 64, product, c)
    if alu.is_signed:
        carry = code.op("xor32", carry, integers.is_negative(code, 64, total))
    return integers.saturating(code, name, 64, product, c) if alu.clamps() else total, carry


@computes("v_(min|max)_[iu](?:16|32)", "T = T T")
@computes("v_(min|max)3_[iu](?:16|32)", "T = T T T")
def _extreme(alu: Alu, name: str, result: Reg, *others: Reg) -> Reg:
    alu.clamps()  # the result is always in range
    for other in others:
        result = integers.binary(alu.code, _sign(alu) + name, alu.bits, result, other)
    return result


@computes("v_med3_[iu](?:16|32)", "T = T T T")
def _median(alu: Alu, a: Reg, b: Reg, c: Reg) -> Reg:
    below_most = _extreme(alu, "min", _extreme(alu, "max", a, b), c)
    median: Reg = _extreme(alu, "max", _extreme(alu, "min", a, b), below_most)
    return median


@computes("v_cmpx?_(f|t|eq|ne|lt|le|gt|ge)_[iu](?:16|32|64)", "mask = T T")
def _compare(alu: Alu, test: str, a: Reg, b: Reg) -> Reg:
    code = alu.code
    if test in ("f", "t"):
        return TRUE if test == "t" else ZERO
    if alu.is_signed and alu.bits == 64 and code.literals.get(a, 0) >> 31 == 1:
        a = integers.sign_extend(code, a, 32) if alu.step.operands[1].value else a
    predicate = test if test in ("eq", "ne") else _sign(alu) + test
    return integers.compare(code, predicate, alu.bits, a, b)
