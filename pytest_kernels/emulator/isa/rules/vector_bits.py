"""The vector ALU's logic, shifts, bit fields and instructions on bytes."""

from __future__ import annotations

from pytest_kernels.emulator.isa.alu import Alu, computes
from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import bitwise, integers, packing, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.types import I64


@computes("v_(and|or|xor)_b32", "T = T T")
def _logic(alu: Alu, name: str, a: Reg, b: Reg) -> Reg:
    # A constant goes last, where `vector_operands.half` looks for a mask.
    return alu.code.op(f"{name}32", b, a)


@computes("v_not_b32", "T = T")
def _not(alu: Alu, a: Reg) -> Reg:
    return bitwise.invert(alu.code, 32, a)


@computes("v_xnor_b32", "T = T T")
def _same_bits(alu: Alu, a: Reg, b: Reg) -> Reg:
    return bitwise.invert(alu.code, 32, alu.code.op("xor32", a, b))


@computes("v_bitop3_b(?:16|32)", "T = T T T")
def _truth_table(alu: Alu, *operands: Reg) -> Reg:
    return bitwise.by_table(alu.code, alu.step.number("bitop3"), alu.bits, operands)


def _shifted(code: Code, name: str, bits: int, value: Reg, amount: Reg) -> Reg:
    """Only the amount's low bits count, so its others may be undefined."""
    amount = code.op("extract", amount, imms=(0, bits.bit_length() - 1))
    return integers.binary(
        code, name, bits, value, integers.resize(code, amount, 32, max(bits, 32))
    )


@computes("v_l?(shl|lshr|ashr)rev_[bi](?:16|32)", "T = T T")
@computes("v_l?(shl|lshr|ashr)rev_[bi]64", "T = u32 T")
def _shift(alu: Alu, name: str, amount: Reg, value: Reg) -> Reg:
    return _shifted(alu.code, name, alu.bits, value, amount)


@computes("v_(and|lshl)_(or)_b32", "T = T T T")
@computes("v_(add)_(lshl)_u32", "T = T T T")
@computes("v_((or))3_b32", "T = T T T")
def _two_steps(alu: Alu, first: str, second: str, result: Reg, *others: Reg) -> Reg:
    for name, other in zip((first, second), others, strict=True):
        if name == "lshl":
            result = _shifted(alu.code, "shl", 32, result, other)
        else:
            result = alu.code.op(f"{name}32", result, other)
    return result


@computes("v_xad_u32", "T = T T T")
def _xor_and_add(alu: Alu, a: Reg, b: Reg, c: Reg) -> Reg:
    return alu.code.op("add32", alu.code.op("xor32", a, b), c)


@computes("v_lshl_add_u(?:32|64)", "T = T u32 T")
def _shift_and_add(alu: Alu, value: Reg, amount: Reg, addend: Reg) -> Reg:
    """The 64-bit form takes an amount above 4 as 0."""
    code, is_wide = alu.code, alu.bits == 64
    amount = code.op("extract", amount, imms=(0, 3 if is_wide else 5))
    if (by := code.literals.get(amount)) is not None:
        return code.sized("add_scaled", addend, value, imms=(1 if is_wide and by > 4 else 1 << by,))
    shifted = _shifted(code, "shl", alu.bits, value, amount)
    if is_wide:
        shifted = code.select(code.op("ult32", amount, code.literal(5)), shifted, value)
    return code.sized("add", shifted, addend)


@computes("v_align(bit|byte)_b32", "T = T T T")
def _align(alu: Alu, unit: str, high: Reg, low: Reg, amount: Reg) -> Reg:
    code = alu.code
    amount = integers.shift(code, "shl", amount, 3 * (unit == "byte"))
    amount = code.op("extract", amount, imms=(0, 5))
    if amount in code.literals:
        return values.bit_field(code, [low, high], code.literals[amount], 32)
    return code.op("low", _shifted(code, "lshr", 64, values.join(code, [low, high]), amount))


@computes("v_bfe_[iu]32", "T = T T T")
def _field(alu: Alu, value: Reg, offset: Reg, width: Reg) -> Reg:
    return packing.bit_field(alu.code, value, offset, width, alu.is_signed)


@computes("v_bfi_b32", "T = T T T")
def _insert(alu: Alu, chosen: Reg, yes: Reg, no: Reg) -> Reg:
    return bitwise.merge(alu.code, 32, chosen, yes, no)


@computes("v_bfm_b32", "T = T T")
def _field_mask(alu: Alu, width: Reg, offset: Reg) -> Reg:
    start, count = (alu.code.op("extract", reg, imms=(0, 5)) for reg in (offset, width))
    return bitwise.mask(alu.code, 32, start, count)


@computes("v_bfrev_b32", "T = T")
def _reverse(alu: Alu, a: Reg) -> Reg:
    code = alu.code
    # The compiler makes constants such as 0x80000000 this way.
    if a in code.literals:
        return code.literal(int(f"{code.literals[a]:032b}"[::-1], 2))
    return code.op("bitreverse32", a)


@computes("v_bcnt_u32_b32", "T = T T")
def _count(alu: Alu, a: Reg, addend: Reg) -> Reg:
    return alu.code.op("add32", alu.code.op("ctpop32", a), addend)


@computes("v_ffb([hl])_[biu]32", "T = T")
def _find_bit(alu: Alu, end: str, a: Reg) -> Reg:
    code = alu.code
    if alu.is_signed:  # the first bit that differs from the sign
        a = code.op("xor32", a, integers.shift(code, "ashr", a, 31))
    found = code.op("ctlz32" if end == "h" else "cttz32", a)
    return code.select(code.op("eq32", found, code.literal(32)), code.literal(-1), found)


@computes("v_perm_b32", "T = T T T")
def _permute_bytes(alu: Alu, high: Reg, low: Reg, selectors: Reg) -> Reg:
    return packing.permute_bytes(alu.code, high, low, selectors)


@computes("v_lerp_u8", "b32 = b32 b32 b32")
def _average_bytes(alu: Alu, *words: Reg) -> Reg:
    return packing.average_bytes(alu.code, *words)


@computes("v_(m?)sad_(hi_)?u(8|16|32)", "b32 = b32 b32 b32")
def _sum_of_differences(alu: Alu, masked: str, high: str, bits: str, a: Reg, b: Reg, c: Reg) -> Reg:
    code = alu.code
    total = packing.sum_of_differences(code, a, b, int(bits), bool(masked))
    total = integers.shift(code, "shl", total, 16 * bool(high))
    if alu.clamps():
        return integers.saturating(code, "uadd", 32, total, c)
    return code.op("add32", total, c)


@lowers("v_(m?)qsad_(?:pk_)?u(16|32)_u8")
def _four_sums_of_differences(step: Step, masked: str, sum_bits: str) -> None:
    code, bits, sums = step.code, int(sum_bits), []
    data, reference = values.split(code, step.get(1, I64)), step.get(2)
    addends = step.words(3) if bits == 32 else values.split(code, step.get(3, I64))
    for n in range(4):
        window = values.bit_field(code, data, 8 * n, 32)
        total = packing.sum_of_differences(code, window, reference, 8, bool(masked))
        addend = values.bit_field(code, addends, n * bits, bits)
        sums.append(integers.binary(code, "add", bits, total, addend))
    pairs = (sums[:2], sums[2:])
    step.set_words(0, sums if bits == 32 else [bitwise.pack(code, pair, 16) for pair in pairs])


@computes("v_prng_b32", "T = T")
def _next_random(alu: Alu, state: Reg) -> Reg:
    return packing.next_random(alu.code, state)
