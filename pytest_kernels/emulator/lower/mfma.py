"""The layouts of CDNA's matrix instructions, for their intrinsics and for their machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_kernels.device.archs import Target
from pytest_kernels.emulator.lower import floats, integers, lanes, matrix, values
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


class Product(NamedTuple):
    """One instruction's A·B + C. `name` is its intrinsic or its mnemonic."""

    code: Code
    target: Target
    name: str
    a: Value
    b: Value
    c: Sequence[Reg]

    def elements(self, side: int, format_: str, count: int) -> list[Reg]:
        return matrix.unpack(self.code, self.target, (self.a, self.b)[side], format_, count)


class Scale(NamedTuple):
    """The register that holds an operand's E8M0 scales, and which of its bytes to use."""

    word: Reg
    byte: int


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
    return lanes.gather(code, reg, code.per_lane(source), code.undefined(32), any_lane=True)


def _require_defined(product: Product, blocks: int, cbsz: int, abid: int, blgp: int) -> None:
    """Refuse modifiers that compile but that AMD does not define."""
    form, target = Form.of(product.name), product.target
    if target.architecture.has_general_blgp:
        has_blgp = form.a != "f64"
    else:
        has_blgp = blocks > 1 or form.a in ("f32", "f64")
    most_cbsz = 0 if form.a == "f64" else blocks.bit_length() - 1
    if cbsz > most_cbsz or abid >> cbsz or blgp > (7 if has_blgp else 0):
        raise Unsupported(
            f"`{product.name}` with cbsz = {cbsz}, abid = {abid} and blgp = {blgp}, "
            f"which AMD does not define on {target.arch}"
        )


def _flushed(code: Code, reg: Reg, format_: str) -> Reg:
    if widening := code.made_by(reg, "from_half"):
        return code.op("from_half", *widening.ins, imms=(widening.imms[0], True))
    return code.op("flush_below", reg, floats.constant(code, FLOAT, _SMALLEST_NORMAL[format_]))


def dense(product: Product, cbsz: int, abid: int, blgp: int) -> list[Reg]:
    code, form, c = product.code, Form.of(product.name), product.c
    blocks = len(c) * _LANES // form.size**2
    stride = form.size * blocks
    _require_defined(product, blocks, cbsz, abid, blgp)
    count = form.depth * stride // _LANES
    a, b = product.elements(0, form.a, count), product.elements(1, form.b, count)
    if form.a == "f64":
        # In fp64 instructions, the three bits of blgp negate A, B and C.
        a, b, c = (
            [floats.negate(code, DOUBLE, reg) for reg in regs] if blgp >> bit & 1 else list(regs)
            for bit, regs in enumerate((a, b, c))
        )
    elif blgp:
        quarters = _B_QUARTERS[blgp]
        b = [_from_lanes(code, reg, lambda n: 16 * int(quarters[n // 16]) + n % 16) for reg in b]
    flushes = product.target.architecture.flushes_16_bit_inputs and form.a in _SMALLEST_NORMAL
    if flushes:
        a, b = ([_flushed(code, reg, form.a) for reg in regs] for regs in (a, b))
    return matrix.multiply(
        code,
        form.result,
        matrix.distribute(a, _LANES // stride, stride),
        matrix.distribute(b, _LANES // stride, stride),
        c,
        functools.partial(_place, form, cbsz=cbsz, abid=abid),
        run=form.size,
        flushes=flushes,
    )


def sparse(product: Product, indices: Value, cbsz: int, abid: int) -> list[Reg]:
    code, form = product.code, Form.of(product.name)
    groups = _LANES // form.size
    count = form.depth // groups // 2
    # The index register holds 16 two-bit indices. Unless cbsz is set, abid selects which to use.
    start = 0 if cbsz & 3 else abid * count % 16
    b = product.elements(1, form.b, 2 * count)
    return matrix.multiply(
        code,
        form.result,
        matrix.distribute(product.elements(0, form.a, count), groups, form.size),
        matrix.distribute(b, groups, form.size, chunk=128 // matrix.bits_of(form.b)),
        product.c,
        functools.partial(_place, form),
        picks=matrix.distribute(matrix.picks(code, indices, count, start), groups, form.size),
    )


def _scale(code: Code, word: Reg, byte: int) -> Reg:
    """Decode the E8M0 scale in one byte of `word` to a double."""
    exponent = values.bit_field(code, [word], 8 * byte, 8)
    high = integers.shift(code, "shl", code.op("add32", exponent, code.literal(1023 - 127)), 20)
    is_nan = code.op("eq32", exponent, code.literal(0xFF))
    return values.join(code, [ZERO, code.select(is_nan, code.literal(0x7FF80000), high)])


def _scaled_operand(
    product: Product, side: int, format_: str, scale: Scale | None
) -> matrix.Operand:
    code, size = product.code, Form.of(product.name).size
    groups, chunk = _LANES // size, 16 if matrix.bits_of(format_) == 8 else _SCALE_BLOCK
    elements = [
        floats.round_to(code, DOUBLE, reg) for reg in product.elements(side, format_, _SCALE_BLOCK)
    ]
    if scale:
        for start in range(0, _SCALE_BLOCK, chunk):
            # Lane group n holds the scales of block n of K, whichever lanes hold its elements.
            def holder(lane: int, start: int = start) -> int:
                return (start * groups + lane // size * chunk) // _SCALE_BLOCK * size + lane % size

            factor = _scale(code, _from_lanes(code, scale.word, holder), scale.byte)
            for n in range(start, start + chunk):
                elements[n] = floats.apply(code, "fmul", DOUBLE, elements[n], factor)
    return matrix.distribute(elements, groups, size, chunk)


def scaled(product: Product, formats: Sequence[int], scales: Sequence[Scale]) -> list[Reg]:
    """Computed in fp64, because a scaled operand may overflow fp32 when the product does not.

    `formats` and `scales` are A's and then B's. `scales` is empty if the instruction has none.
    """
    code, form = product.code, Form.of(product.name)
    if max(formats) >= len(_SCALED_FORMATS):
        raise Unsupported(f"`{product.name}` with format {max(formats)}, which AMD does not define")
    a, b = (
        _scaled_operand(product, side, _SCALED_FORMATS[format_], scales[side] if scales else None)
        for side, format_ in enumerate(formats)
    )
    c = [floats.round_to(code, DOUBLE, reg) for reg in product.c]
    results = matrix.multiply(code, "f64", a, b, c, functools.partial(_place, form))
    return [floats.round_to(code, FLOAT, reg) for reg in results]
