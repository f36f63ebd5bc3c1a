"""Code shared by MFMA, WMMA and MMA: unpacks operands and describes their layout to the core."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower import floats, integers, values
from pytest_kernels.emulator.lower.code import Code, Reg
from pytest_kernels.emulator.lower.minifloats import minifloat
from pytest_kernels.emulator.lower.types import BFLOAT, HALF
from pytest_kernels.emulator.lower.values import Value

FP8_PAIRS = ("fp8.fp8", "fp8.bf8", "bf8.fp8", "bf8.bf8")
SHORT_FLOATS = {"f16": HALF, "bf16": BFLOAT}

# For each k, the register and lane that hold element k of A's first row or of B's first column.
Operand = list[tuple[Reg, int]]


class Form(NamedTuple):
    """The sizes (`size` is M = N, `depth` is K) and formats given in an intrinsic's name."""

    size: int
    depth: int
    result: str
    a: str
    b: str

    @classmethod
    def of(cls, name: str) -> Form:
        size, depth = map(int, re.findall(r"(\d+)x\d+x(\d+)", name)[0])
        result, *inputs = re.findall(r"(?:bf|fp|xf|iu|f|i)\d+", name)
        return cls(size, depth, result, inputs[0], inputs[-1])


class Truncation(NamedTuple):
    """How a tensor core adds; core/ops/truncated_sums.h explains each field."""

    block: int
    fraction_bits: int
    least_a: int
    least_b: int
    result_bits: int


def bits_of(format_: str) -> int:
    return int(format_.lstrip("bfipux"))


def unpack(
    code: Code, target: Target, operand: Value, format_: str, count: int, is_signed: bool = True
) -> list[Reg]:
    """The first `count` elements of an operand, as 32-bit numbers or doubles."""
    bits = bits_of(format_)
    if format_ in ("f32", "f64"):
        return values.elements(code, operand)
    words = values.words(code, operand)
    fields = [values.bit_field(code, words, n * bits, bits) for n in range(count)]
    if format_ == "xf32":
        return [code.op("and32", field, code.literal(0xFFFFE000)) for field in fields]
    if format_ in SHORT_FLOATS:
        return [floats.widen(code, SHORT_FLOATS[format_], field) for field in fields]
    if format_[0] == "i":
        return [integers.sign_extend(code, f, bits) for f in fields] if is_signed else fields
    return [minifloat(format_, target).decode(code, field) for field in fields]


def distribute(
    elements: Sequence[Reg], groups: int, stride: int, chunk: int | None = None
) -> Operand:
    """Lay out K round-robin over `groups` groups of lanes that are `stride` lanes apart.

    Each group takes `chunk` consecutive elements at a time, or by default all of its elements.
    """
    chunk = min(chunk or len(elements), len(elements))
    return [
        (reg, group * stride)
        for start in range(0, len(elements), chunk)
        for group in range(groups)
        for reg in elements[start : start + chunk]
    ]


def picks(code: Code, operand: Value, count: int, start: int = 0) -> list[Reg]:
    """For each element of a sparse A, its position within a group of four in the dense A."""
    words = values.words(code, operand)
    return [values.bit_field(code, words, 2 * (start + n), 2) for n in range(count)]


def multiply(
    code: Code,
    type_: str,
    a: Operand,
    b: Operand,
    c: Sequence[Reg],
    place: Callable[[int, int], tuple[int, int]],
    *,
    run: int = 16,
    picks: Operand | None = None,
    flushes: bool = False,
    truncation: Truncation | None = None,
) -> list[Reg]:
    """Emit A·B + C.

    `place(element, lane)` gives the lane offsets of that result's row of A and column of B. Each
    group of `run` lanes shares one row and has consecutive columns.
    """
    imms = [len(a), len(b), run, flushes, *(lane for _, lane in a + b)]
    for element in range(len(c)):
        for lane in range(0, code.wave_size, run):
            imms += place(element, lane)
    outs = [code.register(type_ == "f64") for _ in c]
    ins = [*(reg for reg, _ in a + b + (picks or [])), *c]
    name = "matrix_truncated" if truncation else f"matrix_{type_}"
    code.emit(name, ins, outs, [*imms, *(truncation or ())], removable=True)
    return outs
