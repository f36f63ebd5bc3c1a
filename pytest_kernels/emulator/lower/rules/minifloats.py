"""Conversions to and from the floats of 8 bits or fewer."""

from __future__ import annotations

from pytest_kernels.emulator.ir.types import DOUBLE, I8, Vector
from pytest_kernels.emulator.lower import floats, values
from pytest_kernels.emulator.lower.minifloats import minifloat
from pytest_kernels.emulator.lower.step import Step, lowers
from pytest_kernels.emulator.lower.values import Value


@lowers("f32.fp8 f32.bf8 pk.f32.fp8 pk.f32.bf8", "llvm.amdgcn.cvt.")
def _widen(step: Step) -> Value:
    code, count = step.code, step.plain.count
    format_ = minifloat(step.name[-3:], step.context.target)
    fields = values.elements(code, Value(Vector(I8, 4), words=step.words(0)))
    chosen = fields[count * step.known(1) :][:count]
    return Value(step.type, [format_.decode(code, field) for field in chosen])


@lowers("pk.fp8.f32 pk.bf8.f32", "llvm.amdgcn.cvt.")
def _narrow(step: Step) -> Value:
    code, format_ = step.code, minifloat(step.name.split(".")[-2], step.context.target)
    fields = values.elements(code, Value(Vector(I8, 4), words=step.words(2)))
    for n in (0, 1):
        wide = floats.round_to(code, DOUBLE, step.reg(n))
        fields[2 * step.known(3) + n] = format_.encode(code, wide)
    return Value(step.type, words=values.words(code, Value(Vector(I8, 4), fields)))
