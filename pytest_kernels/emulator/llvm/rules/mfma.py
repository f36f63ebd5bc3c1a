"""The matrix intrinsics of CDNA. The compiler refuses those that an architecture lacks."""

from __future__ import annotations

from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import matrix, mfma
from pytest_kernels.emulator.lower.values import Value


def _fp8(*shapes: str) -> str:
    return " ".join(f"{shape}.{pair}" for shape in shapes for pair in matrix.FP8_PAIRS)


def _product(step: Step) -> mfma.Product:
    a, b = step.operands[:2]
    return mfma.Product(step.code, step.context.target, step.name, a, b, step.elements(2))


@lowers(
    "32x32x1f32 16x16x1f32 4x4x1f32 32x32x2f32 16x16x4f32 32x32x4.xf32 16x16x8.xf32 "
    "32x32x4f16 16x16x4f16 4x4x4f16 32x32x8f16 16x16x16f16 32x32x16.f16 16x16x32.f16 "
    "32x32x2bf16 16x16x2bf16 4x4x2bf16 32x32x4bf16 16x16x8bf16 32x32x16.bf16 16x16x32.bf16 "
    "32x32x4bf16.1k 16x16x4bf16.1k 4x4x4bf16.1k 32x32x8bf16.1k 16x16x16bf16.1k "
    + _fp8("32x32x16", "16x16x32"),
    "llvm.amdgcn.mfma.f32.",
)
@lowers(
    "32x32x4i8 16x16x4i8 4x4x4i8 32x32x8i8 16x16x16i8 "
    "32x32x16.i8 16x16x32.i8 32x32x32.i8 16x16x64.i8",
    "llvm.amdgcn.mfma.i32.",
)
@lowers("16x16x4f64 4x4x4f64", "llvm.amdgcn.mfma.f64.")
def _dense(step: Step) -> Value:
    return Value(step.type, mfma.dense(_product(step), *map(step.known, (3, 4, 5))))


@lowers(
    "16x16x32.f16 32x32x16.f16 16x16x64.f16 32x32x32.f16 "
    "16x16x32.bf16 32x32x16.bf16 16x16x64.bf16 32x32x32.bf16 "
    + _fp8("16x16x64", "32x32x32", "16x16x128", "32x32x64"),
    "llvm.amdgcn.smfmac.f32.",
)
@lowers("16x16x64.i8 32x32x32.i8 16x16x128.i8 32x32x64.i8", "llvm.amdgcn.smfmac.i32.")
def _sparse(step: Step) -> Value:
    results = mfma.sparse(_product(step), step.operands[3], step.known(4), step.known(5))
    return Value(step.type, results)


@lowers("16x16x128.f8f6f4 32x32x64.f8f6f4", "llvm.amdgcn.mfma.scale.f32.")
def _scaled(step: Step) -> Value:
    scales = [mfma.Scale(step.reg(index), step.known(index - 1) & 3) for index in (6, 8)]
    # If both scales are the constant 0, the compiler selects the unscaled instruction.
    if all(step.code.literals.get(scale.word) == 0 for scale in scales):
        scales = []
    return Value(step.type, mfma.scaled(_product(step), (step.known(3), step.known(4)), scales))
