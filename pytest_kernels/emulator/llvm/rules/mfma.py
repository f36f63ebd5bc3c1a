"""The matrix instructions of CDNA. The compiler refuses those that an architecture lacks."""

from __future__ import annotations

import functools
from collections.abc import Callable

from pytest_kernels.emulator.llvm.rules.lanes import gather
from pytest_kernels.emulator.llvm.step import Step, lowers
from pytest_kernels.emulator.lower import floats, integers, matrix, values
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.matrix import Form
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT
from pytest_kernels.emulator.lower.values import Value
from pytest_kernels.emulator.program import Unsupported

_LANES = 64
_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126}
# Indexed by blgp: for each quarter of the wave, the quarter from which it reads B.
_B_QUARTERS = ("0123", "0101", "2323", "1230", "0000", "1111", "2222", "3333")
_SCALED_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
_SCALE_BLOCK = 32


def _fp8(*shapes: str) -> str:
    return " ".join(f"{shape}.{pair}" for shape in shapes for pair in matrix.FP8_PAIRS)


def _place(form: Form, element: int, lane: int, cbsz: int = 0, abid: int = 0) -> tuple[int, int]:
    """The lane offsets of the row of A and the column of B that give one result element.

    In a multi-block instruction, the blocks occupy consecutive lanes in both A and B.
    """
    size, group = form.size, lane // form.size
    if size == 4:
        row, block = divmod(group, 4) if form.result == "f64" else (element, group)
    else:
        height = 1 if form.result == "f64" else 4
        block, element = divmod(element, size * size // _LANES)
        row = (element // height * (_LANES // size) + group) * height + element % height
    return ((block >> cbsz << cbsz) + abid) * size + row, block * size + lane % size


def _from_lanes(code: Code, reg: Reg, source: Callable[[int], int]) -> Reg:
    return gather(code, reg, code.per_lane(source), code.undefined(32), any_lane=True)


def _modifiers(step: Step, form: Form, blocks: int) -> tuple[int, int, int]:
    """Read cbsz, abid and blgp, and refuse values that compile but that AMD does not define."""
    cbsz, abid, blgp = map(step.known, (3, 4, 5))
    arch = step.context.target.arch
    if step.context.target.architecture.has_general_blgp:
        has_blgp = form.a != "f64"
    else:
        has_blgp = blocks > 1 or form.a in ("f32", "f64")
    most_cbsz = 0 if form.a == "f64" else blocks.bit_length() - 1
    if cbsz > most_cbsz or abid >> cbsz or blgp > (7 if has_blgp else 0):
        raise Unsupported(
            f"`{step.name}` with cbsz = {cbsz}, abid = {abid} and blgp = {blgp}, "
            f"which AMD does not define on {arch}"
        )
    return cbsz, abid, blgp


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
    code, form = step.code, Form.of(step.name)
    blocks = step.plain.count * _LANES // form.size**2
    stride = form.size * blocks
    cbsz, abid, blgp = _modifiers(step, form, blocks)
    count = form.depth * stride // _LANES
    a, b = step.matrix_elements(0, form.a, count), step.matrix_elements(1, form.b, count)
    c = step.elements(2)
    if form.a == "f64":
        # In fp64 instructions, the three bits of blgp negate A, B and C.
        a, b, c = (
            [floats.negate(code, DOUBLE, reg) for reg in regs] if blgp >> bit & 1 else regs
            for bit, regs in enumerate((a, b, c))
        )
    elif blgp:
        quarters = _B_QUARTERS[blgp]
        b = [_from_lanes(code, reg, lambda n: 16 * int(quarters[n // 16]) + n % 16) for reg in b]
    flushes = step.context.target.architecture.flushes_16_bit_inputs and form.a in _SMALLEST_NORMAL
    if flushes:
        smallest = floats.constant(code, FLOAT, _SMALLEST_NORMAL[form.a])
        a, b = ([code.op("flush_below", reg, smallest) for reg in regs] for regs in (a, b))
    results = matrix.multiply(
        code,
        form.result,
        matrix.distribute(a, _LANES // stride, stride),
        matrix.distribute(b, _LANES // stride, stride),
        c,
        functools.partial(_place, form, cbsz=cbsz, abid=abid),
        run=min(form.size, 16),
        flushes=flushes,
    )
    return Value(step.type, results)


@lowers(
    "16x16x32.f16 32x32x16.f16 16x16x64.f16 32x32x32.f16 "
    "16x16x32.bf16 32x32x16.bf16 16x16x64.bf16 32x32x32.bf16 "
    + _fp8("16x16x64", "32x32x32", "16x16x128", "32x32x64"),
    "llvm.amdgcn.smfmac.f32.",
)
@lowers("16x16x64.i8 32x32x32.i8 16x16x128.i8 32x32x64.i8", "llvm.amdgcn.smfmac.i32.")
def _sparse(step: Step) -> Value:
    form = Form.of(step.name)
    groups = _LANES // form.size
    count = form.depth // groups // 2
    # The index register holds 16 two-bit indices. Unless cbsz is set, abid selects which to use.
    start = 0 if step.known(4) & 3 else step.known(5) * count % 16
    b = step.matrix_elements(1, form.b, 2 * count)
    results = matrix.multiply(
        step.code,
        form.result,
        matrix.distribute(step.matrix_elements(0, form.a, count), groups, form.size),
        matrix.distribute(b, groups, form.size, chunk=128 // matrix.bits_of(form.b)),
        step.elements(2),
        functools.partial(_place, form),
        picks=matrix.distribute(
            matrix.picks(step.code, step.operands[3], count, start), groups, form.size
        ),
    )
    return Value(step.type, results)


def _scale(code: Code, word: Reg, byte: int) -> Reg:
    """Decode the E8M0 scale in one byte of `word` to a double."""
    exponent = values.bit_field(code, [word], 8 * byte, 8)
    high = integers.shift(code, "shl", code.op("add32", exponent, code.literal(1023 - 127)), 20)
    is_nan = code.op("eq32", exponent, code.literal(0xFF))
    return values.join(code, [ZERO, code.select(is_nan, code.literal(0x7FF80000), high)])


def _scaled_operand(step: Step, size: int, side: int, is_scaled: bool) -> matrix.Operand:
    code, format_ = step.code, _SCALED_FORMATS[step.known(3 + side)]
    groups, chunk = _LANES // size, 16 if matrix.bits_of(format_) == 8 else _SCALE_BLOCK
    elements = [
        floats.round_to(code, DOUBLE, reg)
        for reg in step.matrix_elements(side, format_, _SCALE_BLOCK)
    ]
    for start in range(0, _SCALE_BLOCK, chunk) if is_scaled else ():
        # Lane group n holds the scales for block n of K, even if other lanes hold its elements.
        def holder(lane: int, start: int = start) -> int:
            return (start * groups + lane // size * chunk) // _SCALE_BLOCK * size + lane % size

        word = _from_lanes(code, step.reg(6 + 2 * side), holder)
        scale = _scale(code, word, step.known(5 + 2 * side) & 3)
        for n in range(start, start + chunk):
            elements[n] = floats.apply(code, "fmul", DOUBLE, elements[n], scale)
    return matrix.distribute(elements, groups, size, chunk)


@lowers("16x16x128.f8f6f4 32x32x64.f8f6f4", "llvm.amdgcn.mfma.scale.f32.")
def _scaled(step: Step) -> Value:
    """Computed in fp64, because a scaled operand may overflow fp32 when the product does not."""
    code, form = step.code, Form.of(step.name)
    # If both scales are the constant 0, the compiler selects the unscaled instruction.
    is_scaled = any(code.literals.get(step.reg(index)) != 0 for index in (6, 8))
    a, b = (_scaled_operand(step, form.size, side, is_scaled) for side in (0, 1))
    c = [floats.round_to(code, DOUBLE, reg) for reg in step.elements(2)]
    results = matrix.multiply(code, "f64", a, b, c, functools.partial(_place, form))
    return Value(step.type, [floats.round_to(code, FLOAT, reg) for reg in results])
