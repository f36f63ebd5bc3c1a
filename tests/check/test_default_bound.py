"""The bound of an op that states none: forgiving of order and precision, but not of errors."""

import math

import numpy as np
import pytest
from support.check_models import SEEDS, failures, in_order, rounded, working

from pytest_kernels.spec.op import In, InOut, Op, Out

erf = np.vectorize(math.erf)


def unary(reference, *dims, **keywords):
    return Op({"x": In("n", **keywords), "y": Out(*(dims or ["n"]))}, reference)


def gelu(x):
    return x / 2 * (1 + erf(x / 2**0.5).astype(x.dtype))


def layernorm(x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5)


def one_pass_layernorm(x):
    mean = in_order(x) / len(x)
    return (x - mean) / np.sqrt(in_order(x * x) / len(x) - mean * mean + 1e-5)


SAXPY = Op({"x": In("n"), "y": InOut("n")}, lambda x, y: 1.7 * x + y)
SUM = unary(lambda x: x.sum(), 1)
SAME_SIGN_SUM = unary(lambda x: x.sum(), 1, init="positive")
SCAN = unary(lambda x: x.cumsum())
GELU = unary(gelu)
NORM = unary(layernorm)
DOT = Op({"x": In("n"), "w": In("n"), "y": Out(1)}, lambda x, w: x @ w)
MATVEC = Op({"w": In(40, "n"), "x": In("n"), "y": Out(40)}, lambda w, x: w @ x)

RIGHT = {
    "saxpy": (SAXPY, lambda x, y: 1.7 * working(x) + working(y)),
    "saxpy in its own type": (SAXPY, lambda x, y: x.dtype.type(1.7) * x + y),
    "sum in order": (SUM, lambda x: in_order(working(x))),
    "same-sign sum": (SAME_SIGN_SUM, lambda x: in_order(working(x))),
    "scan": (SCAN, lambda x: working(x).cumsum()),
    "gelu": (GELU, lambda x: gelu(working(x))),
    "fast exp": (unary(lambda x: np.exp(9 * x)), lambda x: np.exp2(working(x) * (9 / math.log(2)))),
    "softplus": (unary(lambda x: np.logaddexp(0, x)), lambda x: np.log(1 + np.exp(working(x)))),
    "tanh by exp": (unary(lambda x: np.tanh(x)), lambda x: 1 - 2 / (np.exp(2 * working(x)) + 1)),
    "one-pass layernorm": (NORM, lambda x: one_pass_layernorm(working(x))),
    "dot": (DOT, lambda x, w: in_order(working(x) * working(w))),
    "matvec": (MATVEC, lambda w, x: in_order(working(w) * working(x))),
}


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    for n in (1, 7, 3000):
        assert not failures(*RIGHT[name], SEEDS, dtype=dtype, n=n)


WRONG = {
    "saxpy without alpha": (SAXPY, lambda x, y: x + y),
    "saxpy with the last element left": (SAXPY, lambda x, y: np.r_[(1.7 * working(x) + y)[:-1], 9]),
    "exclusive scan": (SCAN, lambda x: working(x).cumsum() - x),
    "sum without a wave": (SAME_SIGN_SUM, lambda x: working(x)[64:].sum()),
    "matvec without its last term": (MATVEC, lambda w, x: working(w)[:, :-8] @ working(x)[:-8]),
    "leak lost": (unary(lambda x: np.where(x < 0, x / 100, x)), lambda x: np.maximum(x, 0)),
    "small elements lost": (
        unary(lambda x: x * np.resize([1e3, 1e-3], len(x))),
        lambda x: x * np.resize([1e3, 0], len(x)),
    ),
    "edge of a step": (unary(lambda x: 1.0 * (x > 1), init="integers"), lambda x: x >= 1),
}


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name, dtype):
    assert len(failures(*WRONG[name], SEEDS, dtype=dtype, n=1000)) == len(SEEDS)


@pytest.mark.parametrize(
    ("dtype", "error"), [("fp64", 1e-13), ("fp32", 2e-5), ("fp16", 5e-3), ("bf16", 4e-2)]
)
@pytest.mark.parametrize("n", [100, 100_000])
def test_small_relative_error_fails(dtype, error, n):
    assert failures(SAXPY, lambda x, y: (1.7 * working(x) + y) * (1 + error), dtype=dtype, n=n)


def test_narrow_accumulator_fails():
    assert failures(SCAN, lambda x: rounded(x, "fp16").cumsum(), dtype="fp32", n=1000)
    assert failures(SCAN, lambda x: x.cumsum(), dtype="fp16", n=1000)
    assert failures(SAME_SIGN_SUM, lambda x: in_order(x), dtype="bf16", n=1000)


def test_a_lone_element_that_happens_to_be_small_passes():
    assert not failures(*RIGHT["tanh by exp"], range(100), dtype="fp32", n=1)


def test_a_reference_may_refuse_the_probes():
    def reference(x):
        assert x.dtype == np.float64
        assert (x == np.rint(x)).all()
        return x

    assert failures(unary(reference, init="integers"), lambda x: x + 0.01, n=10)
