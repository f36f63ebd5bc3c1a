"""Conversions between types."""

from __future__ import annotations

import math

from pytest_kernels.emulator.lower import bitwise, floats, integers, rounding
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.minifloats import OCP
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT
from pytest_kernels.emulator.ptx.declarations import TYPE_BITS
from pytest_kernels.emulator.ptx.rules.floats import (
    FLOATS,
    ROUNDINGS,
    canonical,
    operand,
    relu,
    saturate,
    wide_type,
)
from pytest_kernels.emulator.ptx.rules.overloads import elements, sources
from pytest_kernels.emulator.ptx.step import Step, lowers

_INTEGERS = [f"{kind}{bits}" for kind in "su" for bits in (8, 16, 32, 64)]
_TO_WHOLE = dict(rni="rint", rzi="trunc", rmi="floor", rpi="ceil")
_MINIFLOATS = {"e4m3x2": OCP["fp8"], "e5m2x2": OCP["bf8"]}
_LARGEST = {
    **dict.fromkeys(("f16", "f16x2"), 65504.0),
    **dict.fromkeys(("bf16", "bf16x2"), (2 - 2**-7) * 2.0**127),
    **dict(tf32=(2 - 2**-10) * 2.0**127, e4m3x2=448.0, e5m2x2=57344.0),
}
_TF32_SPARE_BITS = 13


@lowers("cvt", pure=True)
def _convert(step: Step) -> None:
    if step.take("pack"):
        return _pack(step)
    to, source = step.type(), step.type()
    if source in _INTEGERS:
        convert = _resize if to in _INTEGERS else _from_integer
    else:
        convert = _to_integer if to in _INTEGERS else _between_floats
    return step.set(0, convert(step, to, source), to)


def _resize(step: Step, to: str, source: str) -> Reg:
    code, value, is_signed = step.code, step.get(1, source), source[0] == "s"
    bits, to_bits = TYPE_BITS[source], TYPE_BITS[to]
    if step.take("sat"):
        size_bits = to_bits - (to[0] == "s")
        if size_bits < bits - is_signed:
            most = code.like(value, (1 << size_bits) - 1)
            value = integers.binary(code, f"{source[0]}min", bits, value, most)
        if is_signed and (to[0] == "u" or to_bits < bits):
            least = code.like(value, 0 if to[0] == "u" else (1 << bits) - (1 << size_bits))
            value = integers.binary(code, "smax", bits, value, least)
    return integers.resize(code, value, bits, to_bits, is_signed)


def _from_integer(step: Step, to: str, source: str) -> Reg:
    step.take("ftz")
    code, way, value = step.code, ROUNDINGS[step.need(*ROUNDINGS)], step.get(1, source)
    if to not in FLOATS:
        raise step.unsupported()
    scalar = FLOATS[to]
    result = rounding.from_integer(code, value, TYPE_BITS[source], scalar, source[0] == "s", way)
    if step.take("sat"):
        return floats.round_to(code, scalar, saturate(code, floats.widen(code, scalar, result)))
    return result


def _to_integer(step: Step, to: str, source: str) -> Reg:
    step.take("sat")
    code, bits, name = step.code, TYPE_BITS[to], _TO_WHOLE[step.need(*_TO_WHOLE)]
    if source not in FLOATS:
        raise step.unsupported()
    value = operand(code, FLOATS[source], step.get(1, source), bool(step.take("ftz")))
    whole, type_ = value if name == "trunc" else code.sized(name, value), wide_type(code, value)
    result = floats.to_saturated(code, whole, type_, bits, to[0] == "s")
    if type_ == DOUBLE or bits == 64:
        is_nan = floats.is_nan(code, type_, value)
        return code.select(is_nan, code.like(result, 1 << bits - 1), result)
    return result


def _inputs(step: Step, to: str, source: str, flushes: bool) -> list[Reg]:
    """The values to convert, as fp32 or fp64. The one for the low half of a result comes first."""
    code = step.code
    if source in _MINIFLOATS:
        fields = elements(code, step.get(1, source), source)
        return [_MINIFLOATS[source].decode(code, field) for field in fields]
    if source not in FLOATS:
        raise step.unsupported()
    operands = sources(step, source, 2 if to.endswith("x2") and source == "f32" else 1)
    regs = [reg for value in reversed(operands) for reg in elements(code, value, source)]
    # Despite the ISA's text, the hardware ignores `.ftz` on the way to fp16.
    flushes = flushes and source == "f32" and to != "f16"
    return [operand(code, FLOATS[source], reg, flushes) for reg in regs]


def _between_floats(step: Step, to: str, source: str) -> Reg:
    code, flushes, whole = step.code, bool(step.take("ftz")), step.take(*_TO_WHOLE)
    way = step.take(*ROUNDINGS, *(["rna"] if to == "tf32" else [])) or "rn"
    saturates, is_finite, is_relu = step.take("sat"), step.take("satfinite"), step.take("relu")
    if to not in FLOATS and to not in _LARGEST:
        raise step.unsupported()

    if way == "rna":
        return _to_tf32_away(code, step.get(1, source), bool(is_finite))
    is_exact = (source, to) in (("f32", "f32"), ("f32", "f64"), ("bf16", "f32"))
    keeps_payload = is_exact and not (flushes or whole)

    def convert(value: Reg) -> Reg:
        if whole:
            value = code.sized(_TO_WHOLE[whole], value)
        if is_finite:
            value = _within(code, value, _LARGEST[to])
        if saturates:
            value = saturate(code, value)
        elif not (keeps_payload or (to == "f64" and source != "f32")):
            value = canonical(code, value)
        if is_relu:
            value = relu(code, value)
        if to in _MINIFLOATS:
            return _MINIFLOATS[to].encode(code, floats.round_to(code, DOUBLE, value))
        if to == "tf32":
            return _to_tf32(code, value, way)
        if flushes and to == "f32":
            return _narrow_and_flush(code, value, ROUNDINGS[way])
        return rounding.narrow(code, FLOATS[to], value, ROUNDINGS[way])

    results = [convert(value) for value in _inputs(step, to, source, flushes)]
    return bitwise.pack(code, results, TYPE_BITS[to] // 2)


def _within(code: Code, value: Reg, largest: float) -> Reg:
    """Limits the magnitude of an fp32 that is not NaN."""
    limit = floats.constant(code, FLOAT, largest)
    is_beyond = floats.compare(code, "ogt", FLOAT, floats.absolute(code, FLOAT, value), limit)
    return code.select(is_beyond, floats.copy_sign(code, FLOAT, limit, value), value)


def _narrow_and_flush(code: Code, value: Reg, way: rounding.Rounding) -> Reg:
    """A result that reaches the least normal number only by a subnormal's rounding is flushed."""
    result = floats.flush(code, FLOAT, rounding.narrow(code, FLOAT, value, way))
    if not code.wide[value]:
        return result
    twice = floats.absolute(
        code, FLOAT, rounding.narrow(code, FLOAT, code.op("fadd64", value, value, wide=True), way)
    )
    is_tiny = floats.compare(code, "olt", FLOAT, twice, floats.constant(code, FLOAT, 2.0**-125))
    return code.select(is_tiny, floats.copy_sign(code, FLOAT, ZERO, result), result)


def _to_tf32_away(code: Code, value: Reg, is_finite: bool) -> Reg:
    """ptxas does this with integer instructions, which cut a NaN's payload as they find it."""
    result = _to_tf32(code, value, "rna")
    if not is_finite:
        return result
    size, infinity = floats.absolute(code, FLOAT, result), floats.constant(code, FLOAT, math.inf)
    smaller = code.op("sub32", result, code.literal(1 << _TF32_SPARE_BITS))
    return code.select(code.op("ult32", size, infinity), result, smaller)


def _to_tf32(code: Code, value: Reg, way: str) -> Reg:
    half = 1 << _TF32_SPARE_BITS - 1
    bias = code.literal({"rna": half, "rn": half - 1}.get(way, 0))
    if way == "rn":
        bias = code.op("add32", bias, bitwise.field(code, value, _TF32_SPARE_BITS, 1, False))
    rounded = code.select(floats.is_nan(code, FLOAT, value), value, code.op("add32", value, bias))
    return code.op("and32", rounded, code.literal(-1 << _TF32_SPARE_BITS))


def _pack(step: Step) -> None:
    step.need("sat")
    code, to = step.code, step.need(*(f"{kind}{n}" for kind in "su" for n in (2, 4, 8, 16)))
    bits, source = int(to[1:]), step.need("s32")
    fields = [integers.saturate(code, step.get(n, source), bits, to[0] == "s") for n in (2, 1)]
    rest = [step.get(3, step.need("b32"))] if bits < 16 else []
    step.set(0, bitwise.pack(code, fields + rest, bits), "b32")
