import math

import numpy as np
import pytest
from support.check_models import SEEDS, cases, failures, problem, rounded, truncated, working

from pytest_kernels import ops
from pytest_kernels.findings import SpecError

GELU_TANH = ops.gelu.using(approximate="tanh")


def off(values, ulps):
    """As a library function with that much error gives them. Exact results stay exact."""
    signs = np.random.default_rng(0).choice((-1, 1), values.shape).astype(values.dtype)
    moved = values + signs * ulps * np.spacing(values)
    return np.where(np.isin(np.abs(values), (0, 1, np.inf)), values, moved)


def erf(x):
    return np.fromiter(map(math.erf, x.tolist()), x.dtype, x.size)


def erf_polynomial(x):
    """Abramowitz and Stegun's 7.1.26."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    terms = np.array(
        [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], x.dtype
    )
    return np.copysign(1 - np.polyval(terms, t) * np.exp(-x * x), x)


def fast_exp(x):
    result = off(np.exp2(x * math.log2(math.e)), 2)
    return np.where(result < np.finfo(x.dtype).tiny, 0, result)


def inner(x, cubic=0.044715, scale=0.7978845608028654):
    return scale * (x + cubic * x * x * x)


def gelu(x):
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


def gelu_tanh(x, **constants):
    return 0.5 * x * (1 + np.tanh(inner(x, **constants)))


def silu(x):
    return x / (1 + np.exp(-x))


def found(op, formula, dtype, seeds=(0,)):
    return failures(op, lambda x: formula(working(x)), seeds, dtype=dtype, block=64)


RIGHT = {
    "erf": (ops.gelu, gelu),
    "erf, 4 ulps off": (ops.gelu, lambda x: 0.5 * x * (1 + off(erf(x / math.sqrt(2)), 4))),
    "tanh": (GELU_TANH, gelu_tanh),
    "tanh, 2 ulps off": (GELU_TANH, lambda x: 0.5 * x * (1 + off(np.tanh(inner(x)), 2))),
    "tanh from exp": (GELU_TANH, lambda x: x * (1 - off(1 / (fast_exp(2 * inner(x)) + 1), 1))),
    "tanh as a sigmoid": (GELU_TANH, lambda x: x * off(1 / (1 + fast_exp(-2 * inner(x))), 1)),
    "silu": (ops.silu, silu),
    "silu, fast": (ops.silu, lambda x: x * off(1 / (1 + fast_exp(-x)), 2)),
    "silu from tanh": (ops.silu, lambda x: 0.5 * x * (1 + np.tanh(0.5 * x))),
    "silu, flushing": (ops.silu, lambda x: np.where(abs(x) < np.finfo(x.dtype).tiny, 0, silu(x))),
}


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    assert not found(*RIGHT[name], dtype, SEEDS)


def test_polynomial_erf_passes():
    assert not found(
        ops.gelu, lambda x: 0.5 * x * (1 + erf_polynomial(x * 0.5**0.5)), "fp32", SEEDS
    )


def test_hardware_tanh_passes_only_if_declared():
    def approximate(x):
        return 0.5 * x * (1 + truncated(np.tanh(inner(x)), 12))

    assert found(GELU_TANH, approximate, "fp32")
    assert not found(GELU_TANH.using(gate_error=2**-12), approximate, "fp32", SEEDS)


def tanh_as_a_quotient(x):
    exponential = np.exp(2 * inner(x))
    return 0.5 * x * (1 + (exponential - 1) / (exponential + 1))


WRONG = {
    "tanh for erf": (ops.gelu, "bf16", gelu_tanh),
    "erf for tanh": (GELU_TANH, "bf16", gelu),
    "quick gelu": (ops.gelu, "fp16", lambda x: x / (1 + np.exp(-1.702 * x))),
    "short root of a half": (ops.gelu, "fp32", lambda x: 0.5 * x * (1 + erf(x * 0.7071))),
    "short cubic": (GELU_TANH, "fp32", lambda x: gelu_tanh(x, cubic=0.0447)),
    "short scale": (GELU_TANH, "fp32", lambda x: gelu_tanh(x, scale=0.79788)),
    "Inf over Inf": (GELU_TANH, "fp16", tanh_as_a_quotient),
    "halved too late": (ops.gelu, "bf16", lambda x: x * (1 + erf(x * 0.5**0.5)) / 2),
    "cut off at -4": (ops.gelu, "fp16", lambda x: np.where(x < -4, 0, gelu(x))),
    "fp64 through fp32": (ops.gelu, "fp64", lambda x: gelu(x.astype(np.float32))),
    "exp over 1 + exp": (ops.silu, "fp16", lambda x: x * np.exp(x) / (1 + np.exp(x))),
    "clamped gate": (ops.silu, "fp32", lambda x: x / (1 + np.exp(-np.clip(x, -20, 20)))),
    "drops NaN": (ops.silu, "fp32", lambda x: silu(np.fmax(x, -200))),
    "gate in fp16": (ops.silu, "fp16", lambda x: x * rounded(1 / (1 + np.exp(-x)), "fp16")),
    "truncates": (ops.silu, "bf16", lambda x: truncated(silu(x), 8)),
    "hard swish": (ops.silu, "fp8", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name):
    op, dtype, formula = WRONG[name]
    for seed in SEEDS:
        assert found(op, formula, dtype, [seed])


def test_mistakes_are_named():
    with pytest.raises(SpecError, match="did you mean `tanh`"):
        failures(ops.gelu, gelu, approximate="tan")
    with pytest.raises(SpecError, match="need a floating-point dtype, not int8"):
        problem(ops.silu, **cases(ops.silu, dtype="int8")[0])
