"""Floating-point arithmetic that is correctly rounded."""

from hardware.forms import instructions

ROUNDED = "{.rn,.rz,.rm,.rp}"
EXTREMES = "{.NaN,}{.xorsign.abs,}"
# fp64 keeps a NaN's payload. Of two, it keeps the one that ptxas happens to put second.
TWO_NANS = {"open_nans": 2}

FORMS = [
    *instructions("{add,sub,mul}{,.rn,.rz,.rm,.rp}{.ftz,}{.sat,}.f32", "T = T T"),
    *instructions("{add,sub,mul}{,.rn,.rz,.rm,.rp}.f64", "T = T T", **TWO_NANS),
    *instructions("{add,sub,mul}{.rn,}{.ftz,}{.sat,}.f16{x2,}", "T = T T"),
    *instructions("{add,sub,mul}{.rn,}.bf16{x2,}", "T = T T"),
    *instructions(f"fma{ROUNDED}{{.ftz,}}{{.sat,}}.f32", "T = T T T"),
    *instructions(f"fma{ROUNDED}.f64", "T = T T T", **TWO_NANS),
    *instructions("mad.{rn,rz}.f32", "T = T T T"),
    *instructions("mad.{rn,rz}.f64", "T = T T T", **TWO_NANS),
    *instructions("fma.rn{.ftz,}{.sat,.relu,}.f16{x2,}", "T = T T T"),
    *instructions("fma.rn{.relu,}.bf16{x2,}", "T = T T T"),
    *instructions(f"div{ROUNDED}{{.ftz,}}.f32", "T = T T"),
    *instructions(f"div{ROUNDED}.f64", "T = T T", **TWO_NANS),
    *instructions(f"{{rcp,sqrt}}{ROUNDED}{{.ftz.f32,.f32,.f64}}", "T = T"),
    *instructions("{abs,neg}{.ftz,}.{f32,f16,f16x2}", "T = T", open_nans=0),
    *instructions("{abs,neg}.{f64,bf16,bf16x2}", "T = T", open_nans=0),
    *instructions("copysign.f{32,64}", "T = T T"),
    *instructions(f"{{min,max}}{{.ftz,}}{EXTREMES}.{{f32,f16,f16x2}}", "T = T T"),
    *instructions(f"{{min,max}}{EXTREMES}.bf16{{x2,}}", "T = T T"),
    *instructions("{min,max}.f64", "T = T T", **TWO_NANS),
]
