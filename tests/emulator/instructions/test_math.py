"""The device math library, whose own code runs, against numpy in extended precision."""

import dataclasses
import math
from statistics import NormalDist

import numpy as np
from expressions import Row, check_table
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

PI = np.longdouble("3.14159265358979323846264338327950288")


def within(low, high):
    return lambda a, b, c: (a > low) & (a < high)


def scalar(function):
    return lambda a: np.array([function(float(x)) for x in a])


def remainder(a, b):
    return np.array([math.remainder(x, y) for x, y in zip(a, b, strict=True)])


def bessel(order):
    """By its integral, on which the midpoint rule converges fast."""
    angles = (np.arange(200) + 0.5) * PI / 200
    return lambda a: np.cos(order * angles - np.outer(a, np.sin(angles))).mean(axis=1)


def finite(a, b, c):
    return np.isfinite(a) & np.isfinite(b) & np.isfinite(c) & (a != 0) & (b != 0)


# The bounds in ulps are OpenCL's, which the library is written to, where it has the function.
UNARY = {
    **{name: (getattr(np, name), 0) for name in "floor ceil trunc rint fabs".split()},
    **{name: (getattr(np, name), 3) for name in "sqrt exp exp2 expm1 log log2 log10".split()},
    **{name: (getattr(np, name), 4) for name in "sin cos sinh cosh".split()},
    **{name: (getattr(np, name), 5) for name in "tan tanh".split()},
    **{name: (getattr(np, name), 2) for name in "cbrt log1p".split()},
    **{f"a{f}": (getattr(np, f"arc{f}"), 5) for f in "sin cos tan sinh cosh tanh".split()},
    "nearbyint": (np.rint, 0),
    "round": (lambda a: np.trunc(a + np.copysign(0.5, a)), 0),
    "exp10": (lambda a: 10**a, 3),
    "rsqrt": (lambda a: 1 / np.sqrt(a), 2),
    "rcbrt": (lambda a: 1 / np.cbrt(a), 2),
    "erf": (scalar(math.erf), 16),
    "erfc": (scalar(math.erfc), 16),
}
BINARY = {
    "pow": (np.power, 16),
    "atan2": (np.arctan2, 6),
    "hypot": (np.hypot, 4),
    "fmod": (np.fmod, 0),
    "copysign": (np.copysign, 0),
    "fdim": (lambda a, b: np.where(a <= b, 0, a - b), 0.5),
    "fmin": (np.fmin, 0.5),
    "fmax": (np.fmax, 0.5),
}


def row(type_, code, function, **more):
    def reference(*columns):
        taken = getattr(function, "nin", None) or function.__code__.co_argcount
        return function(*(column.astype(np.longdouble) for column in columns[:taken]))

    return Row(type_, code.replace("#", "f" * (type_ == "f32")), reference, **more)


def common_rows(t):
    for table, arguments in ((UNARY, "a"), (BINARY, "a, b")):
        for name, (function, ulps) in table.items():
            yield row(t, f"{name}#({arguments})", function, ulps=ulps)


def special_rows(t):
    noise = 8 * np.finfo(np.float32 if t == "f32" else np.float64).eps
    small, unit = within(-20, 20), within(0.01, 0.99)
    yield row(t, "(sincos#(a, &b, &c), c)", np.cos, ulps=4)
    yield row(t, "sinpi#(a)", lambda a: np.sin(a % 2 * PI), atol=noise)
    yield row(t, "cospi#(a)", lambda a: np.cos(a % 2 * PI), atol=noise)
    yield row(t, "tgamma#(a)", scalar(math.gamma), ulps=16, domain=within(0.01, 30))
    yield row(t, "lgamma#(a)", scalar(math.lgamma), ulps=16, atol=noise, domain=within(0.01, 1e9))
    yield row(t, "normcdf#(a)", scalar(NormalDist().cdf), atol=noise, domain=small)
    yield row(t, "normcdfinv#(a)", scalar(NormalDist().inv_cdf), ulps=16, atol=noise, domain=unit)
    yield row(t, "erf#(erfinv#(a))", lambda a: a, atol=noise, domain=unit)
    yield row(t, "erfc#(erfcinv#(a))", lambda a: a, atol=noise, domain=unit)
    yield row(t, "erfcx#(a)", lambda a: np.exp(a * a) * scalar(math.erfc)(a), ulps=16, domain=unit)
    yield row(t, "j0#(a)", bessel(0), atol=noise, domain=small)
    yield row(t, "j1#(a)", bessel(1), atol=noise, domain=small)
    wronskian = "j1#(a) * y0#(a) - j0#(a) * y1#(a)"
    yield row(t, wronskian, lambda a: 2 / (PI * a), atol=noise, domain=within(1, 100))
    yield row(t, "cyl_bessel_i0#(a)", lambda a: np.i0(a.astype(float)), ulps=16, domain=small)
    yield row(t, "rhypot#(a, b)", lambda a, b: 1 / np.hypot(a, b), ulps=4, domain=finite)
    yield row(
        t, "norm3d#(a, b, c)", lambda a, b, c: np.hypot(np.hypot(a, b), c), ulps=4, domain=finite
    )
    yield row(t, "remainder#(a, b)", remainder, domain=finite)
    yield row(t, "({ int q; remquo#(a, b, &q); })", remainder, domain=finite)
    yield row(t, "modf#(a, &b)", lambda a: np.modf(a)[0])
    yield row(t, "({ int e; frexp#(a, &e); })", lambda a: np.frexp(a)[0])
    yield row(t, "({ int e; frexp#(a, &e); e; })", lambda a: np.frexp(a)[1], domain=finite)
    yield row(t, "ilogb#(a)", lambda a: np.frexp(a)[1] - 1, domain=finite)
    yield row(t, "logb#(a)", lambda a: np.frexp(a)[1] - 1, domain=finite)
    yield row(
        t, "ldexp#(b, int(a))", lambda a, b: np.ldexp(b, a.astype(int)), domain=within(-1e4, 1e4)
    )
    yield row(t, "llrint#(a)", np.rint, result="i64", domain=within(-1e18, 1e18))
    yield row(t, "lround#(a)", UNARY["round"][0], result="i64", domain=within(-1e18, 1e18))
    # Half an ulp lets through only a zero of the other sign, which the 5.2 library gives.
    yield Row(t, "nextafter(a, b)", lambda a, b, c: np.nextafter(a, b), ulps=0.5, domain=finite)


def everyday(a, b, c):
    return (a > 0.01) & (a < 8) & (abs(b) > 0.01) & (abs(b) < 8)


FAST = [
    *(
        row("f32", f"__{name}f(a)", UNARY[name][0], ulps=32, atol=2e-6, domain=everyday)
        for name in "exp exp10 log log2 log10 sin cos".split()
    ),
    row("f32", "__powf(a, b)", np.power, ulps=64, domain=everyday),
    row("f32", "__fdividef(a, b)", np.divide, ulps=2, domain=everyday),
    row("f32", "__frsqrt_rn(a)", UNARY["rsqrt"][0], ulps=2, domain=everyday),
    row("f32", "__fsqrt_rn(a)", np.sqrt, ulps=1, domain=everyday),
    row("f32", "__frcp_rn(a)", np.reciprocal, ulps=1, domain=everyday),
    row("f64", "__dsqrt_rn(a)", np.sqrt, ulps=1, domain=everyday),
]
HALVES = [
    row("f16", f"h{name}(a)", UNARY[name][0], ulps=min(2, UNARY[name][1]))
    for name in "floor ceil trunc rint sqrt rsqrt exp exp2 exp10 log log2 log10 cos".split()
]
# Debian's 5.2 library gives NaN for the sine of every finite half.
HALVES.append(row("f16", "hsin(a)", np.sin, ulps=2, needs_recent=True))
COMMON = [each for t in ("f32", "f64") for each in common_rows(t)]
SPECIAL = [each for t in ("f32", "f64") for each in special_rows(t)]


@on(*BOTH)
def test_math_library(gpu, builddir, variant):
    check_table(gpu, builddir, variant, COMMON + SPECIAL + FAST + HALVES)


@on("system gfx1030 -ffast-math", "recent gfx90a -ffast-math")
def test_fast_math(gpu, builddir, variant):
    rows = [
        dataclasses.replace(
            each, ulps=64, atol=2e-6 if each.type == "f32" else 1e-14, domain=everyday
        )
        for each in COMMON
        if not each.code.startswith(("asin", "acos", "atanh", "tan"))  # NaNs and poles
    ]
    check_table(gpu, builddir, variant, rows + FAST)
