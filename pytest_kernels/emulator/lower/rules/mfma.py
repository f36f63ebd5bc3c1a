"""The matrix instructions of CDNA."""

from __future__ import annotations

import re

from pytest_kernels.emulator.ir.syntax import Unsupported
from pytest_kernels.emulator.ir.types import BFLOAT, HALF
from pytest_kernels.emulator.lower import floats, integers, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.minifloats import minifloat
from pytest_kernels.emulator.lower.step import Step, lowers
from pytest_kernels.emulator.lower.values import Value

_PAIRS = ("fp8.fp8", "fp8.bf8", "bf8.fp8", "bf8.bf8")


def _widened(step: Step, index: int, name: str) -> list[Reg]:
    code, words = step.code, step.words(index)
    if name == "f32":
        return words
    bits = 16 if name.endswith("16") else 8
    fields = [values.bit_field(code, words, at, bits) for at in range(0, 32 * len(words), bits)]
    if bits == 16:
        return [floats.widen(code, HALF if name == "f16" else BFLOAT, field) for field in fields]
    if name == "i8":
        return [integers.sign_extend(code, field, 8) for field in fields]
    return [minifloat(name, step.context.target).decode(code, field) for field in fields]


@lowers(
    "32x32x2f32 16x16x4f32 32x32x8f16 16x16x16f16 32x32x4bf16 16x16x8bf16 32x32x8bf16.1k "
    "16x16x16bf16.1k 32x32x16.f16 16x16x32.f16 32x32x16.bf16 16x16x32.bf16 "
    + " ".join(f"{shape}.{pair}" for shape in ("32x32x16", "16x16x32") for pair in _PAIRS),
    "llvm.amdgcn.mfma.f32.",
)
@lowers(
    "32x32x8i8 16x16x16i8 32x32x16.i8 16x16x32.i8 32x32x32.i8 16x16x64.i8", "llvm.amdgcn.mfma.i32."
)
def _dense(step: Step) -> Value:
    if any(map(step.known, (3, 4, 5))):
        raise Unsupported("an MFMA with cbsz, abid or blgp")
    size, depth = map(int, re.findall(r"(\d+)x(\d+)\D", step.name.partition("x")[2])[0])
    result, *names = re.findall(r"(?:bf|fp|f|i)\d+", step.name)
    a, b = _widened(step, 0, names[0]), _widened(step, 1, names[-1])
    lanes = [k // len(a) * size for k in range(depth)]
    imms = [depth, 16, *lanes, *lanes]
    for n in range(step.plain.count):
        for lane in range(0, 64, 16):
            imms += [n // 4 * 256 // size + lane // size * 4 + n % 4, lane % size]
    outs = [step.code.register() for _ in range(step.plain.count)]
    ins = [*a * (depth // len(a)), *b * (depth // len(b)), *step.elements(2)]
    step.code.emit(f"matrix_{result}", ins, outs, imms, removable=True)
    return Value(step.type, outs)
