"""Dot products of the elements packed in two words."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.minifloats import minifloat
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, HALF, Scalar
from pytest_kernels.emulator.lower.values import Value


def _fields(step: Step, index: int, bits: int) -> list[Reg]:
    return [values.bit_field(step.code, step.words(index), at, bits) for at in range(0, 32, bits)]


@lowers("sdot2 sdot4 sdot8 udot2 udot4 udot8 sudot4 sudot8", "llvm.amdgcn.")
def _integer_dot(step: Step) -> Value:
    code, bits, clamps = step.code, 32 // int(step.name[-1]), step.known(-1)
    is_signed, width = ".udot" not in step.name, 64 if clamps else 32
    # For each factor: the index of its operand, and whether it is signed.
    factors = [(0, is_signed), (1, is_signed)]
    if ".sudot" in step.name:
        factors = [(1, bool(step.known(0))), (3, bool(step.known(2)))]
    a, b = (
        [integers.resize(code, field, bits, width, signed) for field in _fields(step, n, bits)]
        for n, signed in factors
    )
    total = integers.resize(code, step.reg(-2), 32, width, is_signed)
    for x, y in zip(a, b, strict=True):
        total = code.sized("add", total, code.sized("mul", x, y))
    if clamps:
        lowest = -(1 << 31) if is_signed else 0
        total = code.sized("smax", total, code.like(total, lowest))
        total = code.sized("smin", total, code.like(total, lowest + (1 << 32) - 1))
    return step.result(integers.resize(code, total, width, 32))


def _sum_of_products(code: Code, total: Reg, a: list[Reg], b: list[Reg]) -> Reg:
    """Add the products in fp64, since the ISA guides do not specify intermediate rounding."""
    for x, y in zip(a, b, strict=True):
        total = code.sized("fma", *(floats.round_to(code, DOUBLE, reg) for reg in (x, y)), total)
    return total


def _flushed(code: Code, type_: Scalar, reg: Reg) -> Reg:
    exponent = code.op("and32", reg, floats.constant(code, type_, float("inf")))
    return code.select(exponent, reg, code.op("and32", reg, code.literal(0x8000)))


@lowers("fdot2 fdot2.f32.bf16 fdot2c.f32.bf16 fdot2.f16.f16 fdot2.bf16.bf16", "llvm.amdgcn.")
def _float_dot(step: Step) -> Value:
    code, factor = step.code, BFLOAT if step.name.endswith("bf16") else HALF
    result = factor if step.plain.bits == 16 else step.plain.element
    a, b = (_fields(step, n, 16) for n in (0, 1))
    if step.context.target.architecture.flushes_16_bit_inputs:
        a, b = ([_flushed(code, factor, reg) for reg in regs] for regs in (a, b))
    a, b = ([floats.widen(code, factor, reg) for reg in regs] for regs in (a, b))
    total = _sum_of_products(code, floats.convert(code, step.reg(2), result, DOUBLE), a, b)
    if len(step.operands) == 4 and step.known(3):
        # The ISA guides clamp to [0, 1] but the device library's fallback does not, so a result
        # outside that range is ambiguous.
        zero, one = (floats.constant(code, DOUBLE, limit) for limit in (0, 1))
        below = floats.compare(code, "ult", DOUBLE, total, zero)
        is_outside = code.op("or32", below, floats.compare(code, "ogt", DOUBLE, total, one))
        step.fail("not-emulated", "a clamped float dot product outside [0, 1]", is_outside)
    return step.result(floats.round_to(code, result, total))


@lowers("fp8.fp8 fp8.bf8 bf8.fp8 bf8.bf8", "llvm.amdgcn.dot4.f32.")
def _minifloat_dot(step: Step) -> Value:
    code, formats = step.code, step.name.split(".")[-2:]
    a, b = (
        [minifloat(name, step.context.target).decode(code, field) for field in _fields(step, n, 8)]
        for n, name in enumerate(formats)
    )
    total = _sum_of_products(code, floats.round_to(code, DOUBLE, step.reg(2)), a, b)
    return step.result(floats.round_to(code, step.plain.element, total))
