import numpy as np
import pytest
from support.check_models import SEEDS, failures, in_order, problem, rounded, truncated, working

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.dtypes import FLOATS

LOG2E = 1.4426950408889634


def top(x):
    return np.fmax.reduce(x, axis=1, keepdims=True)


def normalised(terms):
    return terms / terms.sum(axis=1, keepdims=True)


def terms_of(x):
    return np.exp(x - top(x))


def fast_exp(x):
    result = np.exp2(x * LOG2E)
    return np.where(result < np.finfo(x.dtype).tiny, 0, result)


def online(x):
    running = np.fmax.accumulate(np.fmax(x, np.finfo(x.dtype).min), axis=1)
    terms, rescale = np.exp(x - running), np.exp(-np.diff(running, prepend=running[:, :1]))
    total = np.zeros(len(x), x.dtype)
    for column in range(x.shape[1]):
        total = total * rescale[:, column] + terms[:, column]
    return terms_of(x) / total[:, None]


RIGHT = {
    "pairwise": lambda x: normalised(terms_of(x)),
    "in order": lambda x: terms_of(x) / in_order(terms_of(x))[:, None],
    "reciprocal": lambda x: terms_of(x) * (1 / in_order(terms_of(x))[:, None]),
    "fast exp": lambda x: normalised(fast_exp(x - top(x))),
    "scaled first": lambda x: normalised(np.exp2(x * LOG2E - top(x) * LOG2E)),
    "log-sum-exp": lambda x: np.exp(x - (top(x) + np.log(in_order(terms_of(x))[:, None]))),
    "online": online,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    assert not failures(
        ops.softmax, lambda x: RIGHT[name](working(x)), SEEDS, dtype=dtype, block=64
    )


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_terms_may_be_parked_in_the_output(dtype):
    def model(x):
        terms = terms_of(working(x))
        return rounded(terms, dtype) / terms.sum(axis=1, keepdims=True)

    assert not failures(ops.softmax, model, SEEDS, dtype=dtype, block=64)


def test_a_further_rounding_must_be_declared():
    def model(x):
        terms = terms_of(working(x))
        return terms / rounded(terms.sum(axis=1, keepdims=True), "bf16")

    assert failures(ops.softmax, model, dtype="bf16", block=64)
    assert not failures(ops.softmax.using(roundings=1), model, SEEDS, dtype="bf16", block=64)


def narrow_sum(x):
    return terms_of(x) / in_order(terms_of(x).astype(np.float16))[:, None]


WRONG = {
    "no maximum": lambda x: normalised(np.exp(x)),
    "maximum from 0": lambda x: normalised(np.exp(x - np.fmax(top(x), 0))),
    "maximum from -1e4": lambda x: normalised(np.exp(x - np.fmax(top(x), -1e4))),
    "maximum of the first wave": lambda x: normalised(np.exp(x - top(x[:, :64]))),
    "maximum of even lanes": lambda x: normalised(np.exp(x - top(x[:, ::2]))),
    "maximum of half a wave": lambda x: normalised(
        np.exp(x - top(x[:, np.arange(x.shape[1]) % 64 < 32]))
    ),
    "maximum of all rows": lambda x: normalised(np.exp(x - np.nanmax(x))),
    "first element as maximum": lambda x: normalised(np.exp(x - x[:, :1])),
    "last term lost": lambda x: terms_of(x) / terms_of(x)[:, :-1].sum(1, keepdims=True),
    "long rows cut": lambda x: terms_of(x) / terms_of(x)[:, :2048].sum(1, keepdims=True),
    "padding counted": lambda x: terms_of(x) / (terms_of(x).sum(1)[:, None] + np.exp(-top(x))),
    "clamped argument": lambda x: normalised(np.exp(np.maximum(x - top(x), -10))),
    "base 2": lambda x: normalised(np.exp2(x - top(x))),
    "fp16 sum": narrow_sum,
    "half a percent": lambda x: normalised(terms_of(x)) * 1.005,
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name, dtype):
    for seed in SEEDS:
        assert failures(
            ops.softmax, lambda x: WRONG[name](working(x)), [seed], dtype=dtype, block=64
        )


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8), ("fp32", 16), ("fp64", 24)])
def test_truncation_fails(dtype, bits):
    assert failures(
        ops.softmax, lambda x: truncated(normalised(terms_of(working(x))), bits), dtype=dtype
    )


def test_integers_are_refused():
    with pytest.raises(SpecError, match="needs a floating-point dtype, not int32"):
        problem(ops.softmax, dtype="int32", rows=1, cols=1)
