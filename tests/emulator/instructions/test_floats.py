"""Floating-point arithmetic, comparisons and conversions: bit for bit as IEEE 754 has them."""

import math
import operator
from fractions import Fraction

import numpy as np
from expressions import TYPES, Row, check_table
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
COMPARISONS = {"<": np.less, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal}
TO_WHOLE = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}


def moderate(*columns):
    sizes = np.abs(np.array(columns).astype(np.float64))
    return ((sizes > 1e-3) & (sizes < 100)).all(axis=0)


def fused(a, b, c):
    rows = zip(*(map(Fraction, column.tolist()) for column in (a, b, c)), strict=True)
    return np.array([float(x * y + z) for x, y, z in rows])


def fits(type_):
    info = np.iinfo(TYPES[type_])
    return lambda a, b, c: (a.astype(float) >= info.min) & (a.astype(float) < info.max)


def rounded(exact, type_, mode):
    exact = exact.astype(np.longdouble)
    nearest = exact.astype(TYPES[type_])
    down = np.where(nearest > exact, np.nextafter(nearest, TYPES[type_].type(-math.inf)), nearest)
    up = np.where(nearest < exact, np.nextafter(nearest, TYPES[type_].type(math.inf)), nearest)
    return {"rn": nearest, "rd": down, "ru": up, "rz": np.where(exact < 0, up, down)}[mode]


def operator_rows(t):
    for sign, f in ARITHMETIC.items():
        ulps = int(t == "f16" and sign == "/")
        yield Row(t, f"a {sign} b", lambda a, b, c, f=f: f(a, b), ulps=ulps)
    for sign, f in COMPARISONS.items():
        if t.endswith("16") and sign == ">=":
            f = lambda a, b: ~(a < b)  # noqa: E731  As HIP's headers define it.
        yield Row(t, f"a {sign} b", lambda a, b, c, f=f: f(a, b), "u8")
    yield Row(t, "-a", lambda a, b, c: -a)
    yield Row(t, "f32(a)", lambda a, b, c: a.astype(np.float32), "f64")
    yield Row("f32", "a", lambda a, b, c: a, t)


def native_rows(t):
    yield Row(t, "a * b + c", fused, domain=moderate)
    yield Row(t, "c - a * b", lambda a, b, c: fused(-a, b, c), domain=moderate)
    yield Row(t, "fma(a, b, c)", fused, domain=moderate)
    yield Row(t, "!(a > b)", lambda a, b, c: ~(a > b), "u8")
    yield Row(
        t,
        "__builtin_isnormal(a)",
        lambda a, b, c: np.isfinite(a) & (abs(a) >= np.finfo(a.dtype).tiny),
        "u8",
    )
    for name in ("isnan", "isinf", "isfinite", "signbit"):
        yield Row(t, f"bool({name}(a))", lambda a, b, c, f=name: getattr(np, f)(a), "u8")
    for whole in (name for name in TYPES if name[0] in "iu"):
        yield Row(t, "a", lambda a, b, c: a, whole, domain=fits(whole))
        yield Row(whole, "a", lambda a, b, c: a, t)


def builtin_rows(t):
    """Builtins that reach the IR as intrinsics, and not through the math library."""
    f = "f" if t == "f32" else ""
    yield Row(
        t,
        f"__builtin_powi{f}(a, -5)",
        lambda a, b, c: a.astype(np.longdouble) ** -5,
        ulps=1,
        domain=moderate,
    )
    for name, extreme in {"minimum": np.min, "maximum": np.max}.items():
        yield Row(
            t,
            f"__builtin_reduce_{name}(vec<{t}, 3>{{a, b, c}})",
            lambda *columns, extreme=extreme: extreme(columns, axis=0),
            domain=lambda *columns: np.all(columns, axis=0),  # numpy takes either zero
            needs_recent=True,
        )


def rounding_rows(mode):
    for name, t in {"float": "f32", "double": "f64"}.items():
        for short, whole in {"int": "i32", "uint": "u32", "ll": "i64"}.items():
            # HIP 5.2 truncates in most of these, whatever their names say.
            yield Row(
                t,
                f"__{name}2{short}_{mode}(a)",
                lambda a, b, c: TO_WHOLE[mode](a),
                whole,
                domain=fits(whole),
                needs_recent=True,
            )
    for t, name, to in [
        ("f32", "float2half", "f16"),
        ("f64", "double2float", "f32"),
        ("i32", "int2float", "f32"),
        ("u64", "ull2float", "f32"),
        ("i64", "ll2double", "f64"),
    ]:
        code = f"__{name}_{mode}(a)"
        yield Row(t, code, lambda a, b, c, to=to: rounded(a, to, mode), to, needs_recent=True)


def pair(code):
    return f"({{ __half2 x = __halves2half2(a, b), y = __halves2half2(b, c); {code}; }})"


def brain(code, reference, **more):
    names = "auto x = as<__hip_bfloat16>(a), y = as<__hip_bfloat16>(b)"
    return Row("bf16", f"({{ {names}; as<bf16>({code}); }})", reference, needs_recent=True, **more)


NARROW = [
    Row("f16", "__hfma(a, b, c)", fused, domain=moderate),
    Row("f16", "__habs(a)", lambda a, b, c: abs(a)),
    Row("f16", "__hisnan(a)", lambda a, b, c: np.isnan(a), "u8"),
    Row("f16", "__hisinf(a) != 0", lambda a, b, c: np.isinf(a), "u8"),
    Row("f16", "__hadd_sat(a, b)", lambda a, b, c: np.clip(a + b, 0, 1), domain=moderate),
    Row("f16", "__half2int_rz(a)", lambda a, b, c: a, "i32", domain=fits("i32")),
    Row("i32", "__int2half_rn(a)", lambda a, b, c: a, "f16"),
    Row("u64", "__ull2half_rn(a)", lambda a, b, c: a, "f16"),
    Row("f64", "as<f16>(_Float16(a))", lambda a, b, c: a, "f16"),
    Row("f16", pair("__high2half(__hadd2(x, y))"), lambda a, b, c: b + c),
    Row("f16", pair("__low2half(__hmul2(x, __hneg2(y)))"), lambda a, b, c: a * -b),
    Row(
        "f16",
        pair("__high2half(__hfma2(x, y, __lowhigh2highlow(x)))"),
        lambda a, b, c: fused(b, c, a),
        domain=moderate,
    ),
    Row("f16", pair("__high2half(__hlt2(x, y))"), lambda a, b, c: b < c),
    Row("f16", pair("__low2half(__h2div(x, y))"), lambda a, b, c: a / b, ulps=1),
    Row("f16", pair("__half22float2(x).y"), lambda a, b, c: b, "f32"),
    Row("f32", "__high2half(__floats2half2_rn(a, b))", lambda a, b, c: b, "f16"),
    Row(
        "f32",
        "as<f16>(__builtin_amdgcn_cvt_pkrtz(a, b))",
        lambda a, b, c: rounded(a, "f16", "rz"),
        "f16",
    ),
    Row("f32", "__saturatef(a)", lambda a, b, c: np.clip(a, 0, 1), domain=moderate),
    Row(
        "f32", "__builtin_amdgcn_fmed3f(a, b, c)", lambda *x: np.median(x, axis=0), domain=moderate
    ),
    Row("f32", "(make_float4(a, b, c, a) * make_float4(c, c, a, b)).w", lambda a, b, c: a * b),
    Row("f64", "(make_double2(a, b) / c).y", lambda a, b, c: b / c),
    brain("__hadd(x, y)", lambda a, b, c: a + b),
    brain("__hmul(x, y)", lambda a, b, c: a * b),
    brain("__hdiv(x, y)", lambda a, b, c: a / b),
    brain("__hmax(x, y)", lambda a, b, c: np.maximum(a, b), domain=moderate),
    brain("__hsub2(__hip_bfloat162(x, y), __hip_bfloat162(y, x)).y", lambda a, b, c: b - a),
    brain("__bf16(as<__bf16>(x) * as<__bf16>(y))", lambda a, b, c: a * b),
    Row("f32", "as<bf16>(__float2bfloat16(a))", lambda a, b, c: a, "bf16", needs_recent=True),
]
ROWS = [
    *(row for t in ("f64", "f32", "f16", "bf16") for row in operator_rows(t)),
    *(row for t in ("f64", "f32") for row in native_rows(t)),
    *(row for t in ("f64", "f32") for row in builtin_rows(t)),
    *(row for mode in TO_WHOLE for row in rounding_rows(mode)),
    *NARROW,
]


@on(*BOTH)
def test_float_operations(gpu, builddir, variant):
    check_table(gpu, builddir, variant, ROWS)


@on("system gfx1030 -O0")
def test_unoptimised_narrow_floats(gpu, builddir, variant):
    check_table(gpu, builddir, variant, NARROW)
