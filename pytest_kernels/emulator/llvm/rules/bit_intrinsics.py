"""Integer intrinsics."""

from __future__ import annotations

import functools

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import integers, packing, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import I1, I8, Struct, Vector
from pytest_kernels.emulator.lower.values import Value


def _last_word(step: Step) -> str:
    return step.name.rpartition(".")[2]


@lowers("smin smax umin umax", "llvm.")
def _extreme(step: Step) -> Value:
    bits = step.plain.element.bits
    return step.each(lambda a, b: integers.binary(step.code, _last_word(step), bits, a, b))


@lowers("llvm.abs")
def _absolute(step: Step) -> Value:
    return step.each(lambda a: integers.absolute(step.code, step.plain.element.bits, a), 1)


@lowers("ctpop ctlz cttz bitreverse", "llvm.")
def _count(step: Step) -> Value:
    bits = step.plain.element.bits
    return step.each(lambda a: integers.count_bits(step.code, _last_word(step), bits, a), 1)


@lowers("llvm.bswap")
def _swap_bytes(step: Step) -> Value:
    code, size = step.code, step.plain.element.bits // 8
    as_bytes = Vector(I8, step.plain.bits // 8)
    old = values.elements(code, Value(as_bytes, words=step.words(0)))
    new = [byte for at in range(0, len(old), size) for byte in old[at : at + size][::-1]]
    return Value(step.type, words=values.words(code, Value(as_bytes, new)))


@lowers("fshl fshr", "llvm.")
def _funnel_shift(step: Step) -> Value:
    left, bits = step.name.endswith("l"), step.plain.element.bits
    return step.each(lambda *regs: integers.funnel_shift(step.code, left, bits, *regs))


@lowers("uadd.sat usub.sat sadd.sat ssub.sat", "llvm.")
def _saturating(step: Step) -> Value:
    name, bits = step.name.split(".")[1], step.plain.element.bits
    return step.each(lambda a, b: integers.saturating(step.code, name, bits, a, b))


@lowers(" ".join(f"llvm.{s}{op}.with.overflow" for s in "su" for op in ("add", "sub", "mul")))
def _with_overflow(step: Step) -> Value:
    code, name, type_ = step.code, step.name.split(".")[1], step.operands[0].plain
    bits = type_.element.bits
    result = step.each(lambda a, b: integers.binary(code, name[1:], bits, a, b))
    flags = step.each(lambda a, b: integers.overflows(code, name, bits, a, b))
    flag_type = step.type.fields[1] if isinstance(step.type, Struct) else I1
    return Value(
        step.type, members=[Value(type_, result.elements), Value(flag_type, flags.elements)]
    )


@lowers("scmp ucmp", "llvm.")
def _three_way(step: Step) -> Value:
    code, sign, bits = step.code, _last_word(step)[0], step.operands[0].scalar.bits

    def order(a: Reg, b: Reg) -> Reg:
        above, below = (integers.compare(code, sign + how, bits, a, b) for how in ("gt", "lt"))
        difference = code.op("sub32", above, below)
        return integers.resize(code, difference, 32, step.plain.element.bits, True)

    return step.each(order)


@lowers("add mul and or xor smin smax umin umax", "llvm.vector.reduce.")
def _reduce(step: Step) -> Value:
    combine = functools.partial(integers.binary, step.code, _last_word(step), step.plain.bits)
    return step.result(functools.reduce(combine, step.elements(0)))


@lowers("llvm.ptrmask")
def _mask_pointer(step: Step) -> Value:
    return step.each(lambda pointer, mask: step.code.sized("and", pointer, mask))


@lowers("ubfe sbfe", "llvm.amdgcn.")
def _bit_field(step: Step) -> Value:
    source, offset, width = map(step.reg, range(3))
    return step.result(packing.bit_field(step.code, source, offset, width, ".sbfe" in step.name))


@lowers("mul.i24 mul.u24 mulhi.i24 mulhi.u24", "llvm.amdgcn.")
def _multiply_24(step: Step) -> Value:
    code, is_signed = step.code, step.name.endswith("i24")
    product = integers.product_of_24_bits(code, step.reg(0), step.reg(1), is_signed)
    half = "high" if "mulhi" in step.name else "low"
    return step.result(product if step.plain.bits == 64 else code.op(half, product))


@lowers("llvm.amdgcn.alignbyte")
def _align_bytes(step: Step) -> Value:
    amount = integers.shift(step.code, "shl", step.reg(2), 3)
    return step.result(
        integers.funnel_shift(step.code, False, 32, step.reg(0), step.reg(1), amount)
    )


@lowers("llvm.amdgcn.perm")
def _permute_bytes(step: Step) -> Value:
    return step.result(packing.permute_bytes(step.code, *map(step.reg, range(3))))


@lowers("sad.u8 sad.hi.u8 sad.u16 msad.u8", "llvm.amdgcn.")
def _sum_of_differences(step: Step) -> Value:
    code, bits = step.code, 16 if step.name.endswith("16") else 8
    total = packing.sum_of_differences(code, step.reg(0), step.reg(1), bits, "msad" in step.name)
    total = integers.shift(code, "shl", total, 16 if ".hi." in step.name else 0)
    return step.result(code.op("add32", total, step.reg(2)))
