"""Instructions that pack narrow integers, or work on packed bits."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import bitwise, packing
from pytest_kernels.emulator.lower.types import FLOAT
from pytest_kernels.emulator.lower.values import Value


@lowers("pk.i16 pk.u16", "llvm.amdgcn.cvt.")
def _pack_saturated(step: Step) -> Value:
    code, is_signed = step.code, step.name.endswith("i16")
    return Value(step.type, [packing.saturated_half(code, step.reg(n), is_signed) for n in (0, 1)])


@lowers("pknorm.i16 pknorm.u16", "llvm.amdgcn.cvt.")
def _pack_normalized(step: Step) -> Value:
    code, is_signed = step.code, step.name.endswith("i16")
    halves = [packing.normalized(code, FLOAT, step.reg(n), is_signed) for n in (0, 1)]
    return Value(step.type, halves)


@lowers("llvm.amdgcn.cvt.pk.u8.f32")
def _pack_byte(step: Step) -> Value:
    value, slot, word = map(step.reg, range(3))
    return step.result(packing.insert_float_as_byte(step.code, value, slot, word, step.refuse))


@lowers("ashr.pk.i8.i32 ashr.pk.u8.i32", "llvm.amdgcn.")
def _shift_and_pack(step: Step) -> Value:
    a, b, amount = map(step.reg, range(3))
    return step.result(packing.shift_to_bytes(step.code, a, b, amount, ".i8." in step.name))


@lowers("llvm.amdgcn.cvt.off.f32.i4")
def _sixteenths(step: Step) -> Value:
    return step.result(packing.sixteenths(step.code, step.reg(0)))


@lowers("llvm.amdgcn.lerp")
def _average_bytes(step: Step) -> Value:
    return step.result(packing.average_bytes(step.code, *map(step.reg, range(3))))


@lowers("llvm.amdgcn.bitop3")
def _truth_table(step: Step) -> Value:
    operands = [step.reg(n) for n in range(3)]
    return step.result(bitwise.by_table(step.code, step.known(3), step.plain.bits, operands))


@lowers("llvm.amdgcn.prng.b32")
def _next_random(step: Step) -> Value:
    return step.result(packing.next_random(step.code, step.reg(0)))
