"""Instructions that pack narrow integers, or work on packed bits."""

from __future__ import annotations

import functools

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import bitwise, floats, integers, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, I8, Vector
from pytest_kernels.emulator.lower.values import Value


def _bytes(step: Step, fields: list[Reg]) -> Value:
    return Value(step.type, words=values.words(step.code, Value(Vector(I8, len(fields)), fields)))


@lowers("llvm.amdgcn.cvt.pk.i16")
def _pack_signed(step: Step) -> Value:
    return Value(step.type, [integers.saturate(step.code, step.reg(n), 16, True) for n in (0, 1)])


@lowers("llvm.amdgcn.cvt.pk.u16")
def _pack_unsigned(step: Step) -> Value:
    code = step.code
    return Value(step.type, [code.op("umin32", step.reg(n), code.literal(0xFFFF)) for n in (0, 1)])


@lowers("pknorm.i16 pknorm.u16", "llvm.amdgcn.cvt.")
def _pack_normalized(step: Step) -> Value:
    code = step.code
    lowest, highest = (-32767, 32767) if step.name.endswith("i16") else (0, 65535)

    def normalized(reg: Reg) -> Reg:
        wide, scale = floats.round_to(code, DOUBLE, reg), floats.constant(code, DOUBLE, highest)
        rounded = code.sized("rint", code.sized("fmul", wide, scale))
        whole = floats.to_integer(code, rounded, DOUBLE, 32, is_signed=True)
        return integers.saturate(
            code, code.op("smax32", whole, code.literal(lowest)), 16, lowest < 0
        )

    return Value(step.type, [normalized(step.reg(n)) for n in (0, 1)])


@lowers("llvm.amdgcn.cvt.pk.u8.f32")
def _pack_byte(step: Step) -> Value:
    code, value = step.code, step.reg(0)
    cut, rounded = (
        integers.saturate(code, floats.to_integer(code, reg, FLOAT, 32, is_signed=True), 8, False)
        for reg in (value, code.sized("rint", value))
    )
    # The ISA guides do not say whether this instruction truncates or rounds.
    text = "`v_cvt_pk_u8_f32` of a value that rounds up"
    step.fail("not-emulated", text, code.op("ne32", cut, rounded))
    slot = integers.wrap(code, step.reg(1), 2)
    old = values.elements(code, Value(Vector(I8, 4), words=step.words(2)))
    is_chosen = (code.op("eq32", slot, code.literal(n)) for n in range(4))
    return _bytes(step, [code.select(c, cut, byte) for c, byte in zip(is_chosen, old, strict=True)])


@lowers("ashr.pk.i8.i32 ashr.pk.u8.i32", "llvm.amdgcn.")
def _shift_and_pack(step: Step) -> Value:
    code, is_signed = step.code, ".i8." in step.name
    shifted = (code.op("ashr32", step.reg(n), step.reg(2)) for n in (0, 1))
    return _bytes(step, [integers.saturate(code, reg, 8, is_signed) for reg in shifted])


@lowers("llvm.amdgcn.cvt.off.f32.i4")
def _sixteenths(step: Step) -> Value:
    code = step.code
    whole = floats.from_integer(code, integers.wrap(code, step.reg(0), 4), 4, FLOAT, is_signed=True)
    return step.result(code.sized("fmul", whole, floats.constant(code, FLOAT, 1 / 16)))


@lowers("llvm.amdgcn.lerp")
def _average_bytes(step: Step) -> Value:
    """The low bit of each byte of the third operand says whether to round up."""
    code = step.code

    def average(at: int) -> Reg:
        terms = (
            values.bit_field(code, step.words(n), at, bits) for n, bits in enumerate((8, 8, 1))
        )
        total = functools.reduce(functools.partial(code.op, "add32"), terms)
        return integers.shift(code, "lshr", total, 1)

    return _bytes(step, [average(at) for at in range(0, 32, 8)])


@lowers("llvm.amdgcn.bitop3")
def _truth_table(step: Step) -> Value:
    operands = [step.reg(n) for n in range(3)]
    return step.result(bitwise.by_table(step.code, step.known(3), step.plain.bits, operands))


@lowers("llvm.amdgcn.prng.b32")
def _next_random(step: Step) -> Value:
    code, state = step.code, step.reg(0)
    taps = code.op("and32", integers.shift(code, "ashr", state, 31), code.literal(197))
    return step.result(code.op("xor32", integers.shift(code, "shl", state, 1), taps))
