"""MFMA and SMFMAC, which read and write every lane whatever `exec` is, and accumulator moves."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_kernels.emulator.isa.step import Step, lowers
from pytest_kernels.emulator.lower import mfma, values
from pytest_kernels.emulator.lower.code import Reg
from pytest_kernels.emulator.lower.types import DOUBLE, I32, Scalar, Vector
from pytest_kernels.emulator.lower.values import Value


def _operand(step: Step, index: int, element: Scalar = I32) -> Value:
    words = step.words_of_all_lanes(index)
    return Value(Vector(element, 32 * len(words) // element.bits), words=words)


def _product(step: Step, accumulator: int = 3, element: Scalar = I32) -> mfma.Product:
    a, b = _operand(step, 1, element), _operand(step, 2, element)
    if step.operands[accumulator].registers:
        c = values.elements(step.code, _operand(step, accumulator, element))
    else:  # every element is the constant
        count = 32 * len(step.operands[0].registers) // element.bits
        c = [step.get(accumulator, element)] * count
    return mfma.Product(step.code, step.context.target, step.mnemonic, a, b, c)


def _write(step: Step, results: Sequence[Reg]) -> None:
    words = [word for result in results for word in values.split(step.code, result)]
    for register, word in zip(step.operands[0].registers, words, strict=True):
        step.registers.write_all_lanes(register, word)


def _bits(step: Step, name: str, default: str = "[0,0,0]") -> list[int]:
    return list(map(int, (step.setting(name) or default).strip("[]").split(",")))


@lowers(r"v_mfma_([fi]32|f64)_\d+x\d+x\d+(?!\w*f8f6f4)\w+")
def _dense(step: Step, result: str) -> None:
    # From gfx940, LLVM prints the blgp field of an fp64 instruction as `neg`.
    blgp = step.number("blgp") | sum(bit << n for n, bit in enumerate(_bits(step, "neg")))
    product = _product(step, element=DOUBLE if result == "f64" else I32)
    _write(step, mfma.dense(product, step.number("cbsz"), step.number("abid"), blgp))


@lowers(r"v_smfmac_\w+")
def _sparse(step: Step) -> None:
    product, indices = _product(step, accumulator=0), _operand(step, 3)
    _write(step, mfma.sparse(product, indices, step.number("cbsz"), step.number("abid")))


@lowers(r"v_mfma_(scale_)?f32_\w+_f8f6f4")
def _scaled(step: Step, is_scaled: str) -> None:
    scales = []
    if is_scaled:
        low, high = _bits(step, "op_sel"), _bits(step, "op_sel_hi", "[1,1,1]")
        for side in (0, 1):
            [word] = step.words_of_all_lanes(4 + side)
            scales.append(mfma.Scale(word, low[side] | high[side] << 1))
    formats = step.number("cbsz"), step.number("blgp")
    _write(step, mfma.scaled(_product(step), formats, scales))


@lowers("v_accvgpr_(?:read|write|mov)_b32")
def _move(step: Step) -> None:
    step.set(0, step.get(1))
