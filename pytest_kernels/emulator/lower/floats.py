"""Floating-point arithmetic. A 16-bit float is computed in a wider type and rounded once."""

from __future__ import annotations

import math
import struct

from pytest_kernels.emulator.lower import integers
from pytest_kernels.emulator.lower.code import ZERO, Code, Reg
from pytest_kernels.emulator.lower.types import BFLOAT, DOUBLE, FLOAT, HALF, Scalar

# These are in LLVM's order: an index has one bit each for equal, greater, less and unordered.
PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()
_MANTISSA_BITS = {HALF: 10, BFLOAT: 7}


def constant(code: Code, type_: Scalar, value: float) -> Reg:
    packed = struct.pack({HALF: "<e", DOUBLE: "<d"}.get(type_, "<f"), value)
    bits = int.from_bytes(packed, "little")
    return code.literal(bits >> 16 if type_ == BFLOAT else bits, type_ == DOUBLE)


def widen(code: Code, type_: Scalar, reg: Reg) -> Reg:
    """Convert a 16-bit float to fp32. An fp32 or fp64 value is returned unchanged."""
    if type_ == HALF:
        field = code.made_by(reg, "extract")
        if field and field.imms[1] == 16:
            return code.op("from_half", *field.ins, imms=(field.imms[0], False))
        return code.op("from_half", reg, imms=(0, False))
    return integers.shift(code, "shl", reg, 16) if type_ == BFLOAT else reg


def round_to(code: Code, type_: Scalar, reg: Reg) -> Reg:
    """Convert an fp32 or fp64 register to `type_`."""
    if type_.bits == 16:
        return code.sized(f"to_{type_.kind}", reg, wide=False)
    if code.wide[reg] == (type_ == DOUBLE):
        return reg
    return code.op("widen", reg, wide=True) if type_ == DOUBLE else code.op("narrow", reg)


def convert(code: Code, reg: Reg, type_: Scalar, to: Scalar) -> Reg:
    return round_to(code, to, widen(code, type_, reg))


def flush(code: Code, type_: Scalar, reg: Reg) -> Reg:
    """Replace a subnormal with a zero of its sign."""
    if type_.bits > 16:
        return code.sized("flush", reg)
    mantissa_bits = _MANTISSA_BITS[type_]
    exponent = code.op("extract", reg, imms=(mantissa_bits, 15 - mantissa_bits))
    return code.select(exponent, reg, code.op("and32", reg, code.literal(0x8000)))


def as_operand(code: Code, type_: Scalar, reg: Reg) -> Reg:
    """The value that arithmetic reads, in the kernel's denormal mode."""
    return flush(code, type_, reg) if type_.kind in code.flushing.operands else reg


def as_result(code: Code, type_: Scalar, reg: Reg) -> Reg:
    """The value that arithmetic writes, in the kernel's denormal mode."""
    return flush(code, type_, reg) if type_.kind in code.flushing.results else reg


def apply(code: Code, name: str, type_: Scalar, *operands: Reg) -> Reg:
    # fp32 has over twice the precision of a 16-bit float, so double rounding is harmless. The
    # exception is FMA, which is computed in fp64.
    wider = DOUBLE if name == "fma" and type_.bits == 16 else type_ if type_.bits > 16 else FLOAT
    widened = (convert(code, as_operand(code, type_, reg), type_, wider) for reg in operands)
    return as_result(code, type_, round_to(code, type_, code.sized(name, *widened)))


def negate(code: Code, type_: Scalar, reg: Reg) -> Reg:
    return code.sized("xor", reg, code.like(reg, 1 << type_.bits - 1))


def absolute(code: Code, type_: Scalar, reg: Reg) -> Reg:
    return code.sized("and", reg, code.like(reg, (1 << type_.bits - 1) - 1))


def copy_sign(code: Code, type_: Scalar, magnitude: Reg, sign: Reg) -> Reg:
    sign = code.sized("and", sign, code.like(sign, 1 << type_.bits - 1))
    return code.sized("or", absolute(code, type_, magnitude), sign)


def binary(code: Code, name: str, type_: Scalar, a: Reg, b: Reg, may_fuse: bool) -> Reg:
    """Fuses a product into a sum where the flags allow it, as the AMDGPU back end does."""
    if may_fuse and name in ("fadd", "fsub"):
        if a in code.products:
            addend = negate(code, type_, b) if name == "fsub" else b
            return apply(code, "fma", type_, *code.products[a], addend)
        if b in code.products:
            x, y = code.products[b]
            return apply(code, "fma", type_, negate(code, type_, x) if name == "fsub" else x, y, a)
    result = apply(code, name, type_, a, b)
    if name == "fmul" and may_fuse and type_ != BFLOAT:
        # An equal product that must not fuse could share `result`, so copy it to a new register.
        result = code.op("move", result, wide=code.wide[result])
        code.products[result] = a, b
    return result


def divide_fast(code: Code, a: Reg, b: Reg) -> Reg:
    """Multiply by the fp32 `rcp` of `b`, which flushes subnormals in every denormal mode."""
    inverse = code.op("fdiv32", constant(code, FLOAT, 1), flush(code, FLOAT, b))
    return apply(code, "fmul", FLOAT, a, flush(code, FLOAT, inverse))


def hardware_function(code: Code, name: str, x: Reg) -> Reg:
    """Compute a transcendental instruction in fp64. For sin and cos, 1.0 is a full circle."""
    one = constant(code, DOUBLE, 1)
    if name in ("rcp", "rsq"):
        return code.sized("fdiv", one, code.sized("sqrt", x) if name == "rsq" else x)
    if name in ("sin", "cos"):
        x = code.sized("fmul", code.sized("frem", x, one), constant(code, DOUBLE, math.tau))
    return code.sized("log2" if name == "log" else name, x)


def compare(code: Code, predicate: str, type_: Scalar, a: Reg, b: Reg) -> Reg:
    a, b = (widen(code, type_, as_operand(code, type_, reg)) for reg in (a, b))
    return code.sized("fcmp", a, b, imms=(PREDICATES.index(predicate),), wide=False)


def is_nan(code: Code, type_: Scalar, reg: Reg) -> Reg:
    return compare(code, "uno", type_, reg, reg)


def is_class(code: Code, type_: Scalar, reg: Reg, classes: Reg) -> Reg:
    if type_.bits == 16:
        # Copy the bit fields into an fp32, as converting would change the class of subnormals and
        # signalling NaNs.
        mantissa_bits = _MANTISSA_BITS[type_]
        exponent = code.op("extract", reg, imms=(mantissa_bits, 15 - mantissa_bits))
        is_special = code.op("eq32", exponent, code.literal((1 << 15 - mantissa_bits) - 1))
        moved = integers.shift(code, "shl", absolute(code, type_, reg), 23 - mantissa_bits)
        moved = code.select(is_special, code.op("or32", moved, code.literal(0x7F800000)), moved)
        reg = copy_sign(code, FLOAT, moved, integers.shift(code, "shl", reg, 16))
    own_class = code.sized("classify", reg, wide=False)
    return code.op("ne32", code.op("and32", own_class, classes), ZERO)


def to_integer(code: Code, reg: Reg, type_: Scalar, bits: int, is_signed: bool) -> Reg:
    name = f"to_{'s' if is_signed else 'u'}{64 if bits > 32 else 32}_from"
    return code.sized(name, widen(code, type_, reg), wide=bits > 32)


def to_saturated(code: Code, reg: Reg, type_: Scalar, bits: int, is_signed: bool) -> Reg:
    whole = to_integer(code, reg, type_, bits, is_signed)
    if bits in (32, 64):
        return whole
    if is_signed:
        return integers.saturate(code, whole, bits, True)
    return integers.wrap(code, code.sized("umin", whole, code.like(whole, (1 << bits) - 1)), bits)


def from_integer(code: Code, reg: Reg, bits: int, type_: Scalar, is_signed: bool) -> Reg:
    if is_signed:
        reg = integers.sign_extend(code, reg, bits)
    name = f"from_{'s' if is_signed else 'u'}{64 if bits > 32 else 32}"
    if type_.bits > 16:
        return code.op(f"{name}_to{type_.bits}", reg, wide=type_ == DOUBLE)
    return round_to(code, type_, code.op(name + ("_odd" if bits > 32 else "_to64"), reg, wide=True))
