"""The forms of the float instructions, with what each must give."""

import math
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
from alu_forms import COUNT, columns
from alu_integers import halves

_ORDERED = {
    "f": lambda a, b: a < a,
    "lt": np.less,
    "eq": np.equal,
    "le": np.less_equal,
    "gt": np.greater,
    "lg": lambda a, b: (a < b) | (a > b),
    "ge": np.greater_equal,
    "o": lambda a, b: (a == a) & (b == b),
}
_TESTS = _ORDERED | {
    {"f": "tru", "o": "u"}.get(name, f"n{name}"): lambda a, b, test=test: ~test(a, b)
    for name, test in _ORDERED.items()
}


def _fraction(value):
    return Fraction(float(value))


def fma(a, b, c, way=0):
    """Rounds the exact result to the nearest, or up (1), down (2) or towards zero (3)."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a.astype("g") * b
    total = product + c
    # A sum that lost its smaller term must not pass for a tie.
    lost = np.where(total == product, c, np.where(total == c, product, 0))
    moves = np.isfinite(total) & (lost != 0)
    result = np.where(moves, np.nextafter(total, lost * np.inf), total).astype(a.dtype)
    if a.itemsize < 8 and not way:
        return result
    for at in zip(*np.nonzero(np.isfinite(a) & np.isfinite(b) & np.isfinite(c)), strict=True):
        exact = _fraction(a[at]) * _fraction(b[at]) + _fraction(c[at])
        if exact == 0 and way == 2:
            result[at] = -(-a[at] * b[at] - c[at])
        elif exact:
            limit = Fraction(2**1024 - 2**970)
            near = a.dtype.type(exact if abs(exact) < limit else math.inf * (-1) ** (exact < 0))
            up = way == 1 or (way == 3 and exact < 0)
            is_past = way and float(near) != exact and (float(near) < exact) == up
            result[at] = (
                np.nextafter(near, near.dtype.type(np.inf) * (-1) ** (not up)) if is_past else near
            )
    return result


def least(a, b):
    return np.where((a == b) & np.signbit(a), a, np.where(a == b, b, np.fmin(a, b)))


def most(a, b):
    return -least(-a, -b)


def _median(a, b, c):
    middle = most(least(a, b), least(most(a, b), c))
    return np.where(np.isnan(a) | np.isnan(b) | np.isnan(c), least(least(a, b), c), middle)


def flushed(a):
    return np.where(abs(a) < np.finfo(a.dtype).tiny, a * 0, a)


def _unit(a):
    return np.where(a > 0, np.minimum(a, 1), 0).astype(a.dtype)


def _whole(a, dtype):
    info = np.iinfo(dtype)
    return np.clip(np.nan_to_num(a.astype("f8")), info.min, info.max).astype(dtype)


def _class(a):
    size = np.select([np.isinf(a), abs(a) >= np.finfo(a.dtype).tiny, a != 0], [3, 2, 1], 0)
    return np.where(np.isnan(a), 1, np.where(np.signbit(a), 5 - size, 6 + size))


def _approximate(function):
    """They are correctly rounded here, and flush fp32 subnormals."""

    def rule(x):
        flush = flushed if x.a.itemsize == 4 else np.asarray
        return flush(function(flush(x.a).astype("f8")).astype(x.a.dtype))

    return rule


_COMMON = {
    "v_add_T $d, $a, $b": lambda x: x.a + x.b,
    "v_add_T $d, -$a, |$b| clamp": lambda x: _unit(abs(x.b) - x.a),
    "v_add_T $d, -|$a|, -0.5 mul:2": lambda x: -abs(x.a) - 0.5,
    "v_add_T $d, 1, $a": lambda x: x.a + np.finfo(x.a.dtype).smallest_subnormal,
    "v_mul_T $d, $a, $b": lambda x: x.a * x.b,
    "v_fma_T $d, $a, $b, $c": lambda x: fma(x.a, x.b, x.c),
    "v_min_T $d, $a, $b": lambda x: least(x.a, x.b),
    "v_max_T $d, $a, $b": lambda x: most(x.a, x.b),
    "v_floor_T $d, $a": lambda x: np.floor(x.a),
    "v_ceil_T $d, $a": lambda x: np.ceil(x.a),
    "v_trunc_T $d, $a": lambda x: np.trunc(x.a),
    "v_rndne_T $d, $a": lambda x: np.rint(x.a),
    "v_fract_T $d, $a": lambda x: np.minimum(x.a - np.floor(x.a), 1 - np.finfo(x.a.dtype).epsneg),
    "v_frexp_mant_T $d, $a": lambda x: np.frexp(x.a)[0],
    "v_ldexp_T $d, $a, -13": lambda x: np.ldexp(x.a, -13),
    "v_rcp_T $d, $a": _approximate(lambda a: 1 / a),
    "v_rsq_T $d, $a": _approximate(lambda a: 1 / np.sqrt(a)),
    "v_sqrt_T $d, $a": _approximate(np.sqrt),
    **{f"v_cmp_{n}_T $m, $a, $b": lambda x, t=t: t(x.a, x.b) for n, t in _TESTS.items()},
    **{
        f"s_mov_b32 s22, {mask}; v_cmp_class_T $m, -$a, s22": lambda x, mask=mask: (
            mask >> _class(-x.a) & 1 > 0
        )
        for mask in (0x2AA, 0x0CC, 0x0F0, 0x300)
    },
}
_NARROW = {
    "v_sub_T $d, $a, $b": lambda x: x.a - x.b,
    "v_subrev_T $d, $a, $b": lambda x: x.b - x.a,
    "v_mul_T $d, 0.15915494, $a": lambda x: x.a * (1 / math.tau),
    "v_mul_T $d, 3.25, $a": lambda x: x.a * 3.25,
    "v_min3_T $d, $a, $b, $c": lambda x: least(least(x.a, x.b), x.c),
    "v_max3_T $d, $a, $b, $c": lambda x: most(most(x.a, x.b), x.c),
    "v_med3_T $d, $a, $b, $c": lambda x: _median(x.a, x.b, x.c),
    "v_mad_T $d, $a, $b, $c": lambda x: _unfused(x.a, x.b, x.c),
    "v_mac_T $d, $a, $b": lambda x: _unfused(x.a, x.b, x.d),
    "v_madak_T $d, $a, $b, 3.25": lambda x: _unfused(x.a, x.b, x.a.dtype.type(3.25)),
    "v_madmk_T $d, $a, 3.25, $b": lambda x: _unfused(x.a, x.a.dtype.type(3.25), x.b),
    "v_exp_T $d, $a": _approximate(np.exp2),
    "v_log_T $d, $a": _approximate(np.log2),
    "v_sin_T $d, $a": _approximate(lambda a: np.sin(np.fmod(a, 1) * math.tau)),
    "v_cos_T $d, $a": _approximate(lambda a: np.cos(np.fmod(a, 1) * math.tau)),
}


def _unfused(a, b, c):
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c))


def _typed(forms, bits):
    def name(found):
        return found[0].upper() if bits == 64 else found[0]

    return {re.sub(r"\$[a-d]", name, f).replace("_T", f"_f{bits}"): r for f, r in forms.items()}


def _division(bits):
    """The compiler's sequence for an IEEE division of $a by $b."""
    d, n, r, e, q = (f"v{at}" if bits == 32 else f"v[{at}:{at + 1}]" for at in range(20, 30, 2))
    refine = f"v_fma_T {e}, -{d}, {r}, 1.0; v_fma_T {r}, {e}, {r}, {r};"
    residual = f"v_fma_T {e}, -{d}, {q}, {n};"
    form = (
        f"v_div_scale_T {d}, $m, $b, $b, $a; v_div_scale_T {n}, vcc, $a, $b, $a; v_rcp_T {r}, {d};"
        f"{refine * (bits // 32)} v_mul_T {q}, {n}, {r}; {residual}"
        + f"v_fma_T {q}, {e}, {r}, {q}; {residual}" * (bits == 32)
        + f"v_div_fmas_T {q}, {e}, {r}, {q}; v_div_fixup_T $d, {q}, $b, $a"
    )
    return _typed({form: lambda x: x.a / x.b}, bits)


DIVISIONS = {f"f{bits // 8}": _division(bits) for bits in (32, 64)}


def hard_quotients(dtype):
    """Operands of any size, whose quotients are subnormal or near the largest number."""
    info, rng = np.finfo(dtype), np.random.default_rng(1)
    lowest = info.minexp - info.nmant
    exponents = np.r_[lowest - 2 : info.minexp + 2, [info.minexp - 1] * 30, [info.maxexp] * 9]
    quotient = rng.choice(exponents, COUNT)
    b = rng.integers(np.maximum(lowest, lowest - quotient), np.minimum(0, -quotient) + info.maxexp)
    a, b = (
        np.ldexp(rng.uniform(1, 2, COUNT).astype("g"), e).astype(dtype) for e in (b + quotient, b)
    )
    return a, b, a, b


def _towards_zero(a):
    near = a.astype("f2")
    return np.where(abs(near) > abs(a), np.nextafter(near, np.float16(0)), near)


def _normalized(a, dtype):
    top = np.iinfo(dtype).max
    return _whole(np.maximum(np.rint(a.astype("f8") * top), -top), dtype)


def _cube(x, on_x, on_y, on_z):
    a, b, c = abs(x.a), abs(x.b), abs(x.c)
    return np.select([(c >= a) & (c >= b), b >= a], [on_z, on_y], on_x).astype("f4")


SINGLES = {
    **_typed(_COMMON | _NARROW, 32),
    **DIVISIONS["f4"],
    "v_fmac_f32 $d, $a, $b": lambda x: fma(x.a, x.b, x.d),
    "v_fmaak_f32 $d, $a, $b, 3.25": lambda x: fma(x.a, x.b, np.float32(3.25)),
    "v_fmamk_f32 $d, $a, 3.25, $b": lambda x: fma(x.a, np.float32(3.25), x.b),
    "v_mul_legacy_f32 $d, $a, $b": lambda x: np.where((x.a == 0) | (x.b == 0), 0, x.a * x.b),
    "v_minimum3_f32 $d, $a, $b, $b": lambda x: np.where(
        _ORDERED["o"](x.a, x.b), least(x.a, x.b), np.nan
    ),
    "v_add_f32_dpp $d, -$a, |$b| quad_perm:[1,0,3,2]": lambda x: (
        abs(x.b) - x.a[np.arange(COUNT) ^ 1]
    ),
    "v_frexp_exp_i32_f32 $d, $a": lambda x: np.frexp(x.a)[1] * np.isfinite(x.a),
    "v_cvt_i32_f32 $d, $a": lambda x: _whole(x.a, "i4"),
    "v_cvt_u32_f32 $d, -$a": lambda x: _whole(-x.a, "u4"),
    "v_cvt_flr_i32_f32 $d, $a": lambda x: _whole(np.floor(x.a), "i4"),
    "v_cvt_rpi_i32_f32 $d, $a": lambda x: _whole(np.floor(x.a.astype("f8") + 0.5), "i4"),
    "v_cvt_f64_f32 $D, $a": lambda x: x.a.astype("f8"),
    "v_cvt_f16_f32 $d, $a": lambda x: x.a.astype("f2"),
    "v_cvt_f16_f32_sdwa $d, -$a dst_sel:WORD_1 dst_unused:UNUSED_PAD": lambda x: halves(
        np.float16(0), -x.a.astype("f2")
    ),
    "v_cvt_pk_f16_f32 $d, $a, $b": lambda x: halves(x.a, x.b).astype("f2"),
    "v_cvt_pk_bf16_f32 $d, $a, $b": lambda x: (
        halves(x.a, x.b).astype(ml_dtypes.bfloat16).view("u2")
    ),
    "v_cvt_pkrtz_f16_f32 $d, $a, $b": lambda x: _towards_zero(halves(x.a, x.b)),
    "v_cvt_pknorm_i16_f32 $d, $a, $b": lambda x: _normalized(halves(x.a, x.b), "i2"),
    "v_floor_f32 v20, $a; v_cvt_pkaccum_u8_f32 $d, v20, 2": lambda x: (
        x.d.view("u4") & 0xFF00FFFF | _whole(x.a, "u1").astype("u4") << 16
    ),
    "v_cubeid_f32 $d, $a, $b, $c": lambda x: _cube(x, x.a < 0, 2 + (x.b < 0), 4 + (x.c < 0)),
    "v_cubesc_f32 $d, $a, $b, $c": lambda x: _cube(
        x, np.where(x.a < 0, x.c, -x.c), x.a, np.where(x.c < 0, -x.a, x.a)
    ),
    "v_cubetc_f32 $d, $a, $b, $c": lambda x: _cube(x, -x.b, np.where(x.b < 0, -x.c, x.c), -x.b),
    "v_cubema_f32 $d, $a, $b, $c": lambda x: 2 * _cube(x, x.a, x.b, x.c),
}
DOUBLES = {
    **_typed(_COMMON, 64),
    **DIVISIONS["f8"],
    "v_fmac_f64 $D, 3.25, $A": lambda x: fma(x.a, 3.25, x.d),
    "v_mul_f64 $D, 0.15915494309189532, $A": lambda x: x.a * 0.15915494309189532,
    "v_frexp_exp_i32_f64 $d, $A": lambda x: np.frexp(x.a)[1] * np.isfinite(x.a),
    "v_cvt_f32_f64 $d, $A": lambda x: x.a.astype("f4"),
    "v_cvt_i32_f64 $d, $A": lambda x: _whole(x.a, "i4"),
    "v_cvt_u32_f64 $d, $A": lambda x: _whole(x.a, "u4"),
    # The first 53 bits of 2/π, which is 0x0.a2f9836e4e441529fc...
    "v_trig_preop_f64 $D, 1.0, 0": lambda x: np.full(COUNT, (0xA2F9836E4E441529 >> 11) / 2**53),
}
SINGLE_PAIRS = [halves(column, np.roll(column, 77)) for column in columns("f4")]
PACKED_SINGLES = {
    "v_add_f32 $d, $a, $b": lambda x: (x.a + x.b)[:, 0],
    "v_pk_add_f32 $D, $A, $B neg_lo:[0,1] neg_hi:[1,0]": lambda x: halves(
        (x.a - x.b)[:, 0], (x.b - x.a)[:, 1]
    ),
    "v_pk_mul_f32 $D, $A, 2.0 op_sel_hi:[1,0]": lambda x: x.a * 2,
    "v_pk_fma_f32 $D, $A, $B, $C op_sel:[1,0,0] op_sel_hi:[0,0,1]": lambda x: fma(
        x.a[:, ::-1], x.b[:, :1], x.c
    ),
}


def _in_low_half(forms):
    for form, rule in _typed(forms, 16).items():
        if re.match("v_(fma|m..3|ma[cd])", form):
            yield form, lambda x, r=rule: halves(r(x)[:, 0], x.d[:, 1])
        else:
            yield form, lambda x, r=rule: r(x)[:, 0]


def _mixed(x):
    """Of $a's high half, $b's low half, and 2.0 as an fp32."""
    return fma(-x.a[:, 1].astype("f4"), abs(x.b[:, 0]).astype("f4"), np.float32(2))


_MIXED = "$d, -$a, |$b|, 2.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]"
HALVES = {
    **dict(_in_low_half(_COMMON | _NARROW)),
    "v_fma_legacy_f16 $d, $a, $b, $c": lambda x: fma(x.a, x.b, x.c)[:, 0],
    "v_fma_f16 $d, $a, -$b, $c op_sel:[1,0,1,1]": lambda x: halves(
        x.d[:, 0], fma(x.a[:, 1], -x.b[:, 0], x.c[:, 1])
    ),
    "v_mul_f16_sdwa $d, -$a, $b dst_sel:WORD_1 dst_unused:UNUSED_PRESERVE src0_sel:WORD_1": (
        lambda x: halves(x.d[:, 0], -x.a[:, 1] * x.b[:, 0])
    ),
    "v_pk_add_f16 $d, $a, $b neg_hi:[0,1] clamp": lambda x: _unit(x.a + x.b * np.float16([1, -1])),
    "v_pk_add_f16 $d, $a, 1.0": lambda x: x.a + np.float16([1, 0]),
    "v_pk_mul_f16 $d, $a, 0.5 op_sel_hi:[1,0]": lambda x: x.a * 0.5,
    "v_pk_min_f16 $d, $a, $b op_sel:[0,1] op_sel_hi:[1,0]": lambda x: least(x.a, x.b[:, ::-1]),
    "v_pk_max_f16 $d, $a, $b": lambda x: most(x.a, x.b),
    "v_pk_fma_f16 $d, $a, $b, $c": lambda x: fma(x.a, x.b, x.c),
    "v_pk_fmac_f16 $d, $a, $b": lambda x: fma(x.a, x.b, x.d),
    "v_pack_b32_f16 $d, -$a, $b op_sel:[1,0,0]": lambda x: halves(-x.a[:, 1], x.b[:, 0]),
    f"v_fma_mix_f32 {_MIXED}": _mixed,
    f"v_fma_mixlo_f16 {_MIXED} clamp": lambda x: halves(_unit(_mixed(x).astype("f2")), x.d[:, 1]),
    f"v_fma_mixhi_f16 {_MIXED}": lambda x: halves(x.d[:, 0], _mixed(x).astype("f2")),
    "v_pk_add_f16 v20, $a, 1.0 op_sel_hi:[1,0]; v_pk_add_f16 v21, $b, 1.0 op_sel_hi:[1,0];"
    "v_dot2_f32_f16 $d, v20, v21, 4.0 neg_lo:[1,0,1] neg_hi:[0,0,1]": lambda x: (
        ((x.a + 1).astype("f8") * (x.b + 1)) @ [-1, 1] - 4
    ).astype("f4"),
    "v_cvt_f32_f16 $d, $a": lambda x: x.a[:, 0].astype("f4"),
    "v_cvt_f32_bf16 $d, $a": lambda x: (x.a.view("u4")[:, 0] << 16).view("f4"),
    "v_cvt_i16_f16 $d, $a": lambda x: _whole(x.a[:, 0], "i2"),
    "v_cvt_u16_f16 $d, $a": lambda x: _whole(x.a[:, 0], "u2"),
    "v_cvt_norm_u16_f16 $d, $a": lambda x: _normalized(x.a[:, 0], "u2"),
    "v_frexp_exp_i16_f16 $d, $a": lambda x: (np.frexp(x.a)[1] * np.isfinite(x.a))[:, 0].astype(
        "i2"
    ),
    "v_cvt_f32_f16 v20, $a; v_cvt_f32_f16 v21, $b; v_rcp_f32 v21, v21; v_mul_f32 v20, v20, v21;"
    "v_cvt_f16_f32 v20, v20; v_div_fixup_legacy_f16 $d, v20, $b, $a": lambda x: (
        x.a.astype("f4") * (1 / x.b.astype("f4"))
    )[:, 0].astype("f2"),
}


def in_each_mode(bits):
    """Each form sets the rounding or denormal mode for one type, and then restores it."""
    at, forms = 0 if bits == 32 else 2, {}

    def add(first, value, form, rule):
        field = f"hwreg(HW_REG_MODE, {first}, 2)"
        change = f"s_getreg_b32 s22, {field}; s_setreg_imm32_b32 {field}, {value}"
        forms[f"{change}; {form}; s_setreg_b32 {field}, s22"] = lambda x: rule(x, value).reshape(
            COUNT, -1
        )[:, 0]

    def product(x, keeps):
        read, write = (np.asarray if keeps & bit else flushed for bit in (1, 2))
        return write(read(x.a) * read(x.b))

    def scaled(x, way):
        return fma(x.a, x.a.dtype.type(2**-13), x.a.dtype.type(0 if way == 2 else -0.0), way)

    fused = "v_fma_legacy_T" if bits == 16 else "v_fma_T"
    for value in (1, 2, 3):
        add(at, value, f"{fused} $d, $a, $b, $c", lambda x, way: fma(x.a, x.b, x.c, way))
        add(4 + at, value - 1, "v_mul_T $d, $a, $b", product)
    add(at, 1, "v_ldexp_T $d, $a, -13", scaled)
    return _typed(
        forms | {"v_mul_T $d, $a, $b": lambda x: product(x, 3).reshape(COUNT, -1)[:, 0]}, bits
    )


_FP8, _BF8, _FP4 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn


def _bytes(column):
    return column.view("u1").reshape(COUNT, 4)


def _small(x, dtype, scale=1):
    return (halves(x.a, x.b) / scale).astype(dtype).view("u1")


MINIFLOAT_INPUTS = [np.nan_to_num(column, posinf=1, neginf=-0.0) for column in columns("f4")]
MINIFLOATS = {
    "v_cvt_f32_fp8_sdwa $d, $a src0_sel:BYTE_2": lambda x: (
        _bytes(x.a)[:, 2].view(_FP8).astype("f4")
    ),
    "v_cvt_pk_f32_bf8 $D, $a": lambda x: _bytes(x.a)[:, :2].view(_BF8).astype("f4"),
    "v_cvt_pk_bf8_f32 $d, $a, $b op_sel:[0,0,1]": lambda x: np.hstack(
        [_bytes(x.d)[:, :2], _small(x, _BF8)]
    ),
    "v_cvt_scalef32_pk_bf8_f32 $d, $a, $b, 0.5": lambda x: np.hstack(
        [_small(x, _BF8, 0.5), _bytes(x.d)[:, 2:]]
    ),
    "v_cvt_scalef32_pk_fp4_f32 $d, $a, $b, 4.0 op_sel:[0,0,0,1]": lambda x: np.insert(
        _bytes(x.d)[:, [0, 1, 3]], 2, _small(x, _FP4, 4) @ np.uint8([1, 16]), axis=1
    ),
    "v_cvt_scalef32_f32_fp8 $d, $a, 2.0 op_sel:[1,0,0]": lambda x: (
        _bytes(x.a)[:, 1].view(_FP8).astype("f4") * 2
    ),
}

_SIGNALLING = "v_mov_b32 v20, 0x7f800001; v_min_f32 $d, $a, v20"
IN_IEEE_MODE = {_SIGNALLING: lambda x: np.full(COUNT, 0x7FC00001, "u4")}
# These run with IEEE mode and DX10_CLAMP off, FP16_OVFL on, and fp32 subnormals flushed.
IN_OTHER_MODES = {
    _SIGNALLING: lambda x: flushed(x.a),
    "v_mul_f32 $d, $a, 1.0 clamp": lambda x: np.where(x.a == x.a, _unit(flushed(x.a)), x.a),
    "v_mul_f32 $d, $a, 1.0 div:2": lambda x: flushed(flushed(x.a) / 2) + 0,
    "v_mul_f32 $d, $a, 1.0 mul:4": lambda x: flushed(x.a) * 4 + 0,
    "v_cmp_eq_f32 $m, 0, $a": lambda x: flushed(x.a) == 0,
    "v_cvt_f16_f32 $d, $a": lambda x: np.where(
        np.isinf(x.a), x.a, np.clip(x.a, -65504, 65504)
    ).astype("f2"),
}
