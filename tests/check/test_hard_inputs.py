"""Which hard inputs a case gets, and how outputs are judged on them. numpy plays the kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_kernels import In, KernelFault, Op, Out, Tolerance
from pytest_kernels.check.hard_problem import with_hard_inputs
from pytest_kernels.check.problem import Problem
from pytest_kernels.device import archs
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.exploration import KINDS, ORDINARY

TARGET = archs.emulated_target("gfx90a")


def problem(kind, reference, y, tolerance=None, seed=0, dtype="fp32", check=None, **inputs):
    op = Op({**inputs, "y": y}, reference, check=check)
    case = Problem(op, {"dtype": dtype}, TARGET, seed)
    return with_hard_inputs(case, (kind, ORDINARY), tolerance)


def values(hard, name="x"):
    return hard.tensors[name].values


def softmax(x):
    terms = np.exp(x - x.max(axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True)


def layernorm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)


@settings(max_examples=40)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([softmax, layernorm, np.tanh, lambda x: x.cumsum(-1), lambda x: np.sort(x)]),
    st.lists(st.sampled_from([1, 2, 5, 33]), min_size=1, max_size=3),
    st.sampled_from(["fp64", "fp32", "fp16", "bf16", "fp8"]),
    st.sampled_from([None, "uniform", "positive", "integers"]),
    st.integers(0, 99),
)
def test_a_right_kernel_passes_and_a_wrong_one_fails(kind, reference, shape, dtype, init, seed):
    hard = problem(kind, reference, Out(*shape), None, seed, dtype, x=In(*shape, init=init))
    x = values(hard)
    y = reference(x.astype(np.float64 if dtype == "fp64" else np.float32))
    assert np.isfinite(y).all()
    if init:
        low, high = {"uniform": (-1, 1), "positive": (0.25, 1), "integers": (-3, 3)}[init]
        assert low <= x.min() <= x.max() <= high
    if hard.hard_inputs != ORDINARY:
        hard.verify({"y": y.astype(x.dtype)}, None)
        with pytest.raises(KernelFault):
            hard.verify({"y": (-y - np.sign(y + 0.5 * (y == 0)) * 4).astype(x.dtype)}, None)


def test_tensors_with_a_structure_stay_and_derived_ones_follow():
    inputs = {
        "x": In(8, 40),
        "top": In(8, init=lambda x: x.max(axis=1)),
        "index": In(8, 40, dtype="int32", init=lambda rng, shape: rng.integers(9, size=shape)),
        "sorted": In(8, 40, init=lambda rng, shape: np.sort(rng.normal(size=shape))),
        "shares": In(8, 40, init=lambda rng: rng.dirichlet([1] * 40, 8)),
        "boxes": In(160, 2, init=lambda rng, shape: rng.random(shape) + np.array([0, 1])),
        "serial": In(8, 40, init="serial"),
    }
    usual = problem(ORDINARY, lambda x: x, Out(8, 40), **inputs)
    for kind in set(KINDS) - {"ignored_nan"}:
        hard = problem(kind, lambda x: x, Out(8, 40), **inputs)
        changed = {k for k in inputs if not np.array_equal(values(hard, k), values(usual, k))}
        assert {"x"} <= changed <= {"x", "top"}
        assert (values(hard, "top") == values(hard).max(axis=1)).all()


def test_nan_goes_only_where_any_value_is_ignored():
    def nans(reference, shape):
        return np.isnan(values(problem("ignored_nan", reference, Out(*shape), x=In(12, 12))))

    padded = nans(lambda x: x[:, :7].sum(axis=1), [12])
    assert padded[:, 7:].all()
    assert not padded[:, :7].any()
    triangle = nans(lambda x: np.tril(x), [12, 12])
    assert triangle.sum() > 33
    assert not np.tril(triangle).any()
    assert not nans(lambda x: x * np.tri(12), [12, 12]).any()
    assert not nans(lambda x: np.where(x > 0, x, 0), [12, 12]).any()
    assert not nans(lambda x: np.nanmax(x, axis=1), [12]).any()


def test_inputs_are_no_harder_than_the_reference_can_take_in_fp32():
    def peak(kind, reference, y=None, **others):
        hard = problem(kind, reference, y or Out(4, 50), x=In(4, 50), **others)
        return None if hard.hard_inputs == ORDINARY else np.abs(values(hard)).max()

    assert peak("offset", softmax) > 2000
    assert 16 < peak("offset", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)) < 88
    assert peak("large", lambda x: np.maximum(x, 0)) > 1e37
    assert peak("large", lambda x: x * x, dtype="fp16") < 64
    assert peak("zero_rows", lambda x: x / np.abs(x).max(1, keepdims=True)) is None
    codes = Out(4, 50, dtype="int8")
    assert peak("zero_rows", lambda x: (x / np.abs(x).max(1)[:, None]).astype("i4"), codes) is None
    assert peak("large", lambda x: np.rint(20 * x), codes) is None
    assert peak("large", lambda x: np.rint(20 * x).clip(-127, 127), codes) > 64
    assert peak("large", np.tanh, tolerance=Tolerance(rtol=1)) is None
    assert peak("large", np.tanh, check=lambda x, y: np.allclose(y, np.tanh(x))) is None


def test_ties_need_a_rule():
    def kind(reference):
        return problem("ties", reference, Out(200, dtype="int32"), x=In(200)).hard_inputs

    shuffled = np.random.default_rng(0).permutation(200)
    assert kind(lambda x: np.argsort(x, kind="stable")) == "ties"
    assert kind(lambda x: np.lexsort([shuffled, x])) == ORDINARY


def test_a_kind_that_is_demanded_must_suit_the_case():
    op = Op({"x": In(9, init="positive"), "y": Out(9)}, np.log)
    with pytest.raises(SpecError, match="cannot have the hard_inputs `zeros`"):
        with_hard_inputs(Problem(op, {}, TARGET, 0), ["zeros"], None)
