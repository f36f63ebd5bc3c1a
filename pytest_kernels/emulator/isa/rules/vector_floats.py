"""The vector ALU's arithmetic and comparisons of floats."""

from __future__ import annotations

import functools

from pytest_kernels.emulator.isa import masks, vector_operands
from pytest_kernels.emulator.isa.alu import Alu, computes
from pytest_kernels.emulator.isa.syntax import VCC
from pytest_kernels.emulator.lower import float_functions, floats, integers, rounding
from pytest_kernels.emulator.lower.code import ZERO, Flushing, Reg
from pytest_kernels.emulator.lower.rounding import Rounding
from pytest_kernels.emulator.lower.types import DOUBLE, FLOAT, HALF

_ANY = "f(?:16|32|64)"
_ALL_KINDS = frozenset({"half", "float"})
# AMD's name for each of `floats.PREDICATES`.
_TESTS = "f eq gt ge lt le lg o u nlg nle nlt nge ngt neq tru".split()


@computes(f"v_(add|sub|mul)(rev)?_{_ANY}", "T = T T")
def _arithmetic(alu: Alu, name: str, reverses: str, *operands: Reg) -> Reg:
    return alu.apply(f"f{name}", alu.type, *(operands[::-1] if reverses else operands))


@computes(f"v_fma(?:c|[am]k|_legacy)?_{_ANY}", "T = T T T")
def _fused(alu: Alu, *operands: Reg) -> Reg:
    return alu.apply("fma", alu.type, *operands)


@computes("v_mul_legacy_f32", "T = T T")
def _product_or_zero(alu: Alu, a: Reg, b: Reg) -> Reg:
    """Zero times anything is zero."""
    code = alu.code
    has_zero = code.op("or32", *(floats.compare(code, "oeq", FLOAT, x, ZERO) for x in (a, b)))
    return code.select(has_zero, ZERO, alu.apply("fmul", FLOAT, a, b))


@computes("v_ma(?:c|d|d[am]k|d_legacy)_f(?:16|32)", "T = T T T")
def _unfused(alu: Alu, a: Reg, b: Reg, c: Reg) -> Reg:
    """It flushes subnormals in every mode."""
    alu.code.flushing = Flushing(_ALL_KINDS, _ALL_KINDS)
    is_legacy = alu.step.mnemonic == "v_mad_legacy_f32"
    product = _product_or_zero(alu, a, b) if is_legacy else alu.apply("fmul", alu.type, a, b)
    return alu.apply("fadd", alu.type, product, c)


@computes(f"v_(min|max)_{_ANY}", "T = T T")
@computes(f"v_(min|max)3_{_ANY}", "T = T T T")
def _extreme(alu: Alu, name: str, *operands: Reg) -> Reg:
    """A NaN operand is ignored, unless it is a signalling one in IEEE mode."""
    code, type_ = alu.code, alu.type

    def of_two(a: Reg, b: Reg) -> Reg:
        if not alu.mode.is_ieee:
            return floats.apply(code, f"{name}num", type_, a, b)
        a, b = (floats.as_operand(code, type_, reg) for reg in (a, b))
        result = code.op(f"{name}_ieee{alu.bits}", a, b, wide=type_ == DOUBLE)
        return floats.as_result(code, type_, result)

    return functools.reduce(of_two, operands)


@computes(f"v_med3_{_ANY}", "T = T T T")
def _median(alu: Alu, *operands: Reg) -> Reg:
    return float_functions.median(alu.code, alu.type, functools.partial(_extreme, alu), *operands)


@computes("v_(min|max)imum3_f(?:16|32)", "T = T T T")
def _extreme_or_nan(alu: Alu, name: str, *operands: Reg) -> Reg:
    of_two = functools.partial(float_functions.extreme_or_nan, alu.code, name, alu.type)
    return functools.reduce(of_two, operands)


@computes(f"v_(floor|ceil|trunc|rndne|frexp_mant)_{_ANY}", "T = T")
def _exact(alu: Alu, name: str, a: Reg) -> Reg:
    return floats.apply(alu.code, name.replace("rndne", "rint"), alu.type, a)


@computes(f"v_fract_{_ANY}", "T = T")
def _fraction(alu: Alu, a: Reg) -> Reg:
    return float_functions.fraction(alu.code, alu.type, a)


@computes(f"v_frexp_exp_i(16|32)_{_ANY}", "R = T")
def _exponent(alu: Alu, bits: str, a: Reg) -> Reg:
    return float_functions.exponent(alu.code, alu.type, int(bits), a)


@computes("v_ldexp_f16", "T = T i16")
@computes("v_ldexp_f(?:32|64)", "T = T i32")
def _scale(alu: Alu, a: Reg, by: Reg) -> Reg:
    code, type_, way = alu.code, alu.type, alu.mode.rounding(alu.type)
    by = integers.sign_extend(code, by, min(alu.bits, 32))
    if way == Rounding.NEAREST and not (type_ == HALF and alu.mode.saturates_small_floats):
        return float_functions.scale(code, type_, a, by)
    # Each factor is a normal fp64, and several roundings in one direction are the same as one.
    wide = floats.convert(code, floats.as_operand(code, type_, a), type_, DOUBLE)
    for _ in range(5 if type_ == DOUBLE else 1):
        part = integers.clamp(code, by, 10, is_signed=True)
        power = code.op("ldexp64", floats.constant(code, DOUBLE, 1), part, wide=True)
        wide = rounding.apply(code, "fmul", wide, power, rounding=way)
        by = code.op("sub32", by, part)
    return alu.narrow(type_, wide)


@computes(f"v_(rcp|rsq|sqrt|exp|log|sin|cos)(?:_iflag|_legacy)?_{_ANY}", "T = T")
def _transcendental(alu: Alu, name: str, a: Reg) -> Reg:
    if alu.type == HALF and alu.mode.saturates_small_floats:
        raise alu.step.unsupported(" with MODE's FP16_OVFL set")
    return float_functions.transcendental(alu.code, name.replace("exp", "exp2"), alu.type, a)


@computes("v_trig_preop_f64", "T = T u32")
def _segment_of_two_over_pi(alu: Alu, angle: Reg, number: Reg) -> Reg:
    return float_functions.segment_of_two_over_pi(alu.code, angle, number)


@computes("v_div_scale_f(?:32|64)", "T mask = T T T")
def _scale_for_division(alu: Alu, *operands: Reg) -> tuple[Reg, Reg]:
    code = alu.code
    x, d, n = (floats.as_operand(code, alu.type, reg) for reg in operands)
    return code.sized("div_scale", x, d, n), code.sized("div_scales_quotient", d, n, wide=False)


def _require_nearest(alu: Alu) -> None:
    if alu.mode.rounding(alu.type) != Rounding.NEAREST:
        raise alu.step.unsupported(" in a directed rounding mode")


@computes("v_div_fmas_f(?:32|64)", "T = T T T")
def _last_step_of_division(alu: Alu, *operands: Reg) -> Reg:
    code, step = alu.code, alu.step
    _require_nearest(alu)
    is_scaled = vector_operands.own_bit(step, masks.lanes_of(code, step.pair(VCC)))
    choices = (code.sized(name, *operands) for name in ("div_fmas", "fma"))
    return floats.as_result(code, alu.type, code.select(is_scaled, *choices))


@computes(f"v_div_fixup_(?:legacy_)?{_ANY}", "T = T T T")
def _fix_up_division(alu: Alu, *operands: Reg) -> Reg:
    _require_nearest(alu)
    return floats.apply(alu.code, "div_fixup", alu.type, *operands)


@computes("v_cube(id|sc|tc|ma)_f32", "T = T T T")
def _cube_map(alu: Alu, name: str, x: Reg, y: Reg, z: Reg) -> Reg:
    """The face that a direction points at, its two coordinates there, or twice its major axis."""
    code = alu.code
    minus = functools.partial(floats.negate, code, FLOAT)

    def by_sign(axis: Reg, positive: Reg, negative: Reg) -> Reg:
        return code.select(floats.compare(code, "olt", FLOAT, axis, ZERO), negative, positive)

    def reaches(a: Reg, b: Reg) -> Reg:
        return floats.compare(
            code, "oge", FLOAT, *(floats.absolute(code, FLOAT, n) for n in (a, b))
        )

    faces = [floats.constant(code, FLOAT, face) for face in range(6)]
    on_x, on_y, on_z = {
        "id": [by_sign(axis, *faces[2 * n : 2 * n + 2]) for n, axis in enumerate((x, y, z))],
        "sc": [by_sign(x, minus(z), z), x, by_sign(z, x, minus(x))],
        "tc": [minus(y), by_sign(y, z, minus(z)), minus(y)],
        "ma": [alu.apply("fadd", FLOAT, axis, axis) for axis in (x, y, z)],
    }[name]
    is_z = code.op("and32", reaches(z, x), reaches(z, y))
    return code.select(is_z, on_z, code.select(reaches(y, x), on_y, on_x))


@computes(f"v_cmpx?_({'|'.join(_TESTS)})_{_ANY}", "mask = T T")
def _compare(alu: Alu, test: str, a: Reg, b: Reg) -> Reg:
    alu.clamps()  # here it only asks for exceptions
    return floats.compare(alu.code, floats.PREDICATES[_TESTS.index(test)], alu.type, a, b)


@computes(f"v_cmpx?_class_{_ANY}", "mask = T u32")
def _is_class(alu: Alu, a: Reg, classes: Reg) -> Reg:
    return floats.is_class(alu.code, alu.type, a, classes)
