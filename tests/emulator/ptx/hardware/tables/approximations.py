"""The instructions that the hardware approximates, with the errors that the PTX ISA states."""

from hardware.errors import absolute, of_logarithm, of_sine, relative, ulps
from hardware.forms import instructions


def forms(pattern, error, signature="T = T"):
    return instructions(pattern, signature, error=error, cases=256)


FORMS = [
    *forms("div.{approx,full}{.ftz,}.f32", ulps(2), "T = T T"),
    *forms("rcp.approx{.ftz,}.f32", ulps(1)),
    *forms("sqrt.approx{.ftz,}.f32", relative(-23)),
    *forms("rsqrt.approx{.ftz,}.f32", relative(-22.9)),
    *forms("{sin,cos}.approx{.ftz,}.f32", of_sine),
    *forms("lg2.approx{.ftz,}.f32", of_logarithm),
    *forms("ex2.approx{.ftz,}.f32", ulps(2)),
    *forms("tanh.approx.f32", relative(-11)),
    *forms("tanh.approx.f16{x2,}", absolute(-10.987, "f16")),
    *forms("tanh.approx.bf16{x2,}", absolute(-8, "bf16")),
    *forms("ex2.approx.f16{x2,}", relative(-9.9, "f16")),
    *forms("ex2.approx.ftz.bf16{x2,}", relative(-7, "bf16")),
    # No error is stated for these. The first two give 20 bits, of which the last may differ.
    *forms("{rcp,rsqrt}.approx.ftz.f64", ulps(2**32, "f64")),
    *forms("rsqrt.approx.f64", ulps(1, "f64")),
]
