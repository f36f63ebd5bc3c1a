"""The vector ALU's conversions between integers and floats of 16 bits or more."""

from __future__ import annotations

from pytest_kernels.emulator.isa.alu import TYPES, Alu, computes
from pytest_kernels.emulator.lower import bitwise, floats, integers, packing, rounding
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, HALF

_ANY = "f(?:16|32|64)"


@computes(f"v_cvt_({_ANY})_b?{_ANY}", "R = T")
def _between_floats(alu: Alu, to: str, a: Reg) -> Reg:
    code = alu.code
    return alu.narrow(TYPES[to], floats.widen(code, alu.type, floats.as_operand(code, alu.type, a)))


@computes(f"v_cvt_({_ANY})_[iu](?:16|32)", "R = T")
def _from_integer(alu: Alu, to: str, a: Reg) -> Reg:
    code, type_ = alu.code, TYPES[to]
    if type_ == HALF:
        return alu.narrow(HALF, floats.from_integer(code, a, 16, FLOAT, alu.is_signed))
    return rounding.from_integer(code, a, 32, type_, alu.is_signed, alu.mode.rounding(type_))


@computes("v_cvt_f32_ubyte([0-3])", "f32 = b32")
def _from_byte(alu: Alu, number: str, word: Reg) -> Reg:
    byte = alu.code.op("extract", word, imms=(8 * int(number), 8))
    return floats.from_integer(alu.code, byte, 32, FLOAT, is_signed=True)


@computes("v_cvt_off_f32_i4", "f32 = b32")
def _sixteenths(alu: Alu, word: Reg) -> Reg:
    return packing.sixteenths(alu.code, word)


@computes(f"v_cvt_([iu])(16|32)_{_ANY}", "R = T")
def _to_integer(alu: Alu, sign: str, bits: str, a: Reg) -> Reg:
    alu.clamps()  # here it only asks for exceptions
    return floats.to_saturated(alu.code, a, alu.type, int(bits), sign == "i")


@computes("v_cvt_(flr|rpi)_i32_f32", "R = T")
def _round_to_integer(alu: Alu, name: str, a: Reg) -> Reg:
    code = alu.code
    wide = floats.round_to(code, DOUBLE, floats.as_operand(code, FLOAT, a))
    if name == "rpi":
        wide = code.sized("fadd", wide, floats.constant(code, DOUBLE, 0.5))
    return floats.to_integer(code, code.sized("floor", wide), DOUBLE, 32, is_signed=True)


@computes("v_cvt_norm_([iu])16_f16", "R = T")
@computes("v_cvt_pknorm_([iu])16_f(?:16|32)", "b32 = T T")
def _normalized(alu: Alu, sign: str, *operands: Reg) -> Reg:
    halves = [packing.normalized(alu.code, alu.type, reg, sign == "i") for reg in operands]
    return bitwise.pack(alu.code, halves, 16)


@computes("v_cvt_pk(rtz)?_(b?f16)_f32", "b32 = T T")
def _pack_floats(alu: Alu, truncates: str, to: str, *operands: Reg) -> Reg:
    code, way = alu.code, Rounding.TO_ZERO if truncates else Rounding.NEAREST
    halves = [alu.narrow(TYPES[to], floats.as_operand(code, FLOAT, reg), way) for reg in operands]
    return bitwise.pack(code, halves, 16)


@computes("v_pack_b32_f16", "R = T T")
def _pack_halves(alu: Alu, *halves: Reg) -> Reg:
    return bitwise.pack(alu.code, [floats.as_operand(alu.code, HALF, reg) for reg in halves], 16)


@computes("v_cvt_pk_[iu]16_[iu]32", "T = T T")
def _pack_integers(alu: Alu, *words: Reg) -> Reg:
    halves = [packing.saturated_half(alu.code, word, alu.is_signed) for word in words]
    return bitwise.pack(alu.code, halves, 16)


@computes("v_cvt_pk(?:accum)?_u8_f32", "b32 = T b32 b32")
def _pack_byte(alu: Alu, value: Reg, slot: Reg, word: Reg) -> Reg:
    return packing.insert_float_as_byte(alu.code, value, slot, word, alu.refuse)


@computes("v_sat_pk_u8_i16", "b32 = b32")
def _saturate_halves(alu: Alu, word: Reg) -> Reg:
    code = alu.code
    halves = (bitwise.field(code, word, at, 16, is_signed=True) for at in (0, 16))
    return bitwise.pack(code, [integers.saturate(code, reg, 8, False) for reg in halves], 8)


@computes("v_ashr_pk_([iu])8_i32", "b16 = T T T")
def _shift_and_pack(alu: Alu, sign: str, a: Reg, b: Reg, amount: Reg) -> Reg:
    return packing.shift_to_bytes(alu.code, a, b, amount, sign == "i")
