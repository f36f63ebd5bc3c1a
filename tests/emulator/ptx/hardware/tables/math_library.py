"""CUDA's math library, as nvcc builds it.

A function that uses no approximate instruction must give equal bits. The others may differ by the
ulps that the CUDA Programming Guide allows them from the true value.
"""

from numpy import log2

from hardware.errors import of_logarithm, of_sine, relative, ulps
from hardware.forms import Form

FAST = ("--use_fast_math",)


def calls(names, type_, error=None, count=1, flags=(), result=None):
    arguments = ", ".join(f"a{n}" for n in range(count))
    options = dict(error=ulps(error, type_.removesuffix("x2")) if isinstance(error, int) else error)
    options |= dict(cases=256) if error else dict(open_nans=0)
    return [
        Form(
            f"{name}({arguments})",
            (result or type_,),
            (type_,) * count,
            nvcc_flags=flags,
            note=type_,
            **options,
        )
        for name in names.split()
    ]


def of_fast_exp(x, y):
    return ulps(2 + abs(1.173 * x[0]))(x, y)


FORMS = [
    *calls("sinf cosf sinpif logf log2f log1pf sqrtf roundf", "f32"),
    *calls("fmodf remainderf", "f32", count=2),
    *calls("expf exp2f exp10f erff tanhf atanf asinf acosf rsqrtf coshf", "f32", 2),
    *calls("expm1f cbrtf", "f32", 1),
    *calls("tanf erfcf", "f32", 4),
    *calls("powf", "f32", 4, count=2),
    *calls("atan2f hypotf", "f32", 3, count=2),
    *calls("sin cos exp exp2 sqrt", "f64"),
    *calls("fmod", "f64", count=2),
    *calls("log log1p tanh rsqrt cbrt", "f64", 1),
    *calls("tan atan asin erf", "f64", 2),
    *calls("pow", "f64", 2, count=2),
    *calls("hexp hlog hsin hcos hsqrt hrsqrt hrcp htanh", "f16", 1),
    *calls("hexp hlog hsqrt", "bf16", 1),
    *calls("h2exp h2log", "f16x2", 1),
    *calls("__hdiv", "f16", 1, count=2),
    *calls("__hdiv", "bf16", 1, count=2),
    *calls("__hfma2 __hcmadd", "f16x2", count=3),
    *calls(
        "__vaddss4 __vsubus2 __vavgs4 __vcmpgts4 __vmaxu2 __vabsdiffs4 __vsadu4 __vhaddu4",
        "u32",
        count=2,
    ),
    *calls("__fadd_rz __fmul_ru __fdiv_rd fmaxf fdimf nextafterf", "f32", count=2),
    *calls("__float2half_ru", "f32", result="f16"),
    *calls("__float2bfloat16_rd", "f32", result="bf16"),
    *calls("__double2half", "f64", result="f16"),
    *calls("__float2int_rn ilogbf", "f32", result="s32"),
    *calls("llround", "f64", result="s64"),
    *calls("sinf cosf", "f32", of_sine, flags=FAST),
    *calls("expf", "f32", of_fast_exp, flags=FAST),
    *calls("log2f logf", "f32", of_logarithm, flags=FAST),
    *calls("sqrtf rsqrtf erff", "f32", 2, flags=FAST),
    *calls("tanhf", "f32", relative(-11), flags=FAST),
    *calls("fdividef", "f32", 2, count=2, flags=FAST),
    # This is exp2f(y * __log2f(x)), so the logarithm's error is multiplied by y.
    *calls(
        "powf",
        "f32",
        lambda x, y: abs(y * x[1]) * of_logarithm(x, log2(x[0])) + of_fast_exp([log2(y)], y),
        2,
        FAST,
    ),
    *calls("exp", "f64", flags=FAST),
    *calls("hexp", "f16", 1, flags=FAST),
]
