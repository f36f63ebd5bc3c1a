"""Dot products of the elements packed in two words."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import dots, floats, packing
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.minifloats import minifloat
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, HALF
from pytest_kernels.emulator.lower.values import Value


def _fields(step: Step, index: int, bits: int) -> list[Reg]:
    return packing.fields(step.code, step.words(index)[0], bits)


@lowers("sdot2 sdot4 sdot8 udot2 udot4 udot8 sudot4 sudot8", "llvm.amdgcn.")
def _integer_dot(step: Step) -> Value:
    bits, is_signed = 32 // int(step.name[-1]), ".udot" not in step.name
    # For each factor: the index of its operand, and whether it is signed.
    factors = [(0, is_signed), (1, is_signed)]
    if ".sudot" in step.name:
        factors = [(1, bool(step.known(0))), (3, bool(step.known(2)))]
    fields = [_fields(step, n, bits) for n, _ in factors]
    signs = [*(signed for _, signed in factors), is_signed]
    return step.result(
        dots.of_integers(step.code, fields, step.reg(-2), signs, bool(step.known(-1)))
    )


@lowers("fdot2 fdot2.f32.bf16 fdot2c.f32.bf16 fdot2.f16.f16 fdot2.bf16.bf16", "llvm.amdgcn.")
def _float_dot(step: Step) -> Value:
    code, factor = step.code, BFLOAT if step.name.endswith("bf16") else HALF
    result = factor if step.plain.bits == 16 else step.plain.element
    factors = [_fields(step, n, 16) for n in (0, 1)]
    total = floats.convert(code, step.reg(2), result, DOUBLE)
    total = dots.of_halves(code, step.context.target.architecture, factor, factors, total)
    if len(step.operands) == 4 and step.known(3):
        dots.require_unit_range(code, total, step.refuse)
    return step.result(floats.round_to(code, result, total))


@lowers("fp8.fp8 fp8.bf8 bf8.fp8 bf8.bf8", "llvm.amdgcn.dot4.f32.")
def _minifloat_dot(step: Step) -> Value:
    code, formats = step.code, step.name.split(".")[-2:]
    a, b = (
        [minifloat(name, step.context.target).decode(code, field) for field in _fields(step, n, 8)]
        for n, name in enumerate(formats)
    )
    total = dots.sum_of_products(code, floats.round_to(code, DOUBLE, step.reg(2)), a, b)
    return step.result(floats.round_to(code, step.plain.element, total))
