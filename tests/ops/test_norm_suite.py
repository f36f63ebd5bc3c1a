import numpy as np
import pytest
from support.check_models import (
    SEEDS,
    cases,
    failed_inputs,
    failures,
    in_order,
    problem,
    rounded,
    truncated,
    working,
)

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.dtypes import FLOATS

NORMS = ["layernorm", "rmsnorm"]


def mean(x):
    return x.mean(axis=1, keepdims=True)


def mean_in_order(x):
    return in_order(x)[:, None] / x.shape[1]


def found(norm, seeds=(0,), used=("weight", "bias", "eps"), axes=None, **changes):
    """The findings of a plain two-pass kernel, with `changes` to its steps."""
    steps = {
        "centre": mean,
        "variance": lambda x, centre: mean((x - centre) ** 2),
        "scale": lambda variance, eps: 1 / np.sqrt(variance + eps),
        "normal": lambda x, centre, scale: (x - centre) * scale,
        "affine": lambda normal, weight, bias: normal * weight + bias,
        **changes,
    }

    def model(x, weight, bias, eps):
        x = working(x)
        centre = steps["centre"](x) if norm == "layernorm" else 0
        normal = steps["normal"](x, centre, steps["scale"](steps["variance"](x, centre), eps))
        return steps["affine"](normal, working(weight), working(bias))

    return failures(getattr(ops, norm), model, seeds, used=used, block=64, **axes or {})


def welford(x):
    centre, squares = np.zeros((2, len(x)), x.dtype)
    for count, column in enumerate(x.T, 1):
        delta = column - centre
        centre = centre + delta / count
        squares = squares + delta * (column - centre)
    return centre[:, None], squares[:, None] / x.shape[1]


RIGHT = {
    "pairwise": {},
    "in order": {
        "centre": mean_in_order,
        "variance": lambda x, centre: mean_in_order((x - centre) ** 2),
    },
    "scaled apart": {"normal": lambda x, centre, scale: x * scale - centre * scale},
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, norm, dtype):
    assert not found(norm, SEEDS, axes={"dtype": dtype}, **RIGHT[name])


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_welford_passes(dtype):
    steps = {"centre": lambda x: welford(x)[0], "variance": lambda x, centre: welford(x)[1]}
    assert not found("layernorm", SEEDS, axes={"dtype": dtype}, **steps)


WRONG = {
    "no eps": {"scale": lambda variance, eps: 1 / np.sqrt(variance)},
    "fixed eps": {"scale": lambda variance, eps: 1 / np.sqrt(variance + 1e-5)},
    "eps outside the root": {"scale": lambda variance, eps: 1 / (np.sqrt(variance) + eps)},
    "eps as a floor": {"scale": lambda variance, eps: 1 / np.sqrt(np.maximum(variance, eps))},
    "rough root": {"scale": lambda variance, eps: truncated(1 / np.sqrt(variance + eps), 9)},
    "divides by n - 1": {"variance": lambda x, c: mean((x - c) ** 2) / (1 - 1 / (x.shape[1] + 1))},
    "last term lost": {
        "variance": lambda x, c: mean((x - c) ** 2) - (x - c)[:, -1:] ** 2 / x.shape[1]
    },
    "long rows cut": {"variance": lambda x, c: mean((x - c)[:, :2048] ** 2)},
    "squares in fp16": {"variance": lambda x, c: mean(rounded((x - c) ** 2, "fp16"))},
    "NaN skipped": {
        "scale": lambda variance, eps: 1 / np.sqrt(np.fmax(variance, 0) + eps),
        "centre": lambda x: mean(np.nan_to_num(x)),
    },
    "no weight": {"affine": lambda normal, weight, bias: normal + bias},
    "bias first": {"affine": lambda normal, weight, bias: (normal + bias) * weight},
    "truncated": {"affine": lambda normal, weight, bias: truncated(normal * weight + bias, 8)},
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name, norm, dtype):
    for seed in SEEDS:
        assert found(norm, [seed], axes={"dtype": dtype}, **WRONG[name])


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_one_pass_variance_fails_only_on_an_offset(dtype):
    def variance(x, centre):
        return mean_in_order(x**2) - centre**2

    for seed in SEEDS:
        findings = found("layernorm", [seed], axes={"dtype": dtype}, variance=variance)
        assert failed_inputs(findings) == {"offset"}


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_a_rounding_before_the_weight_must_be_declared(dtype):
    def affine(normal, weight, bias):
        return rounded(normal, dtype) * weight + bias

    assert found("rmsnorm", axes={"dtype": dtype}, affine=affine)
    assert not found("rmsnorm", SEEDS, axes={"dtype": dtype, "roundings": 1}, affine=affine)


def test_operands_that_the_kernel_does_not_take_change_nothing():
    assert not found("layernorm", used=(), affine=lambda normal, weight, bias: normal)
    assert not found("rmsnorm", used=["weight"], affine=WRONG["bias first"]["affine"])


@pytest.mark.parametrize("name", [*NORMS, "softmax"])
def test_strides_differ_so_that_a_swap_shows(name):
    op = getattr(ops, name)
    padded = [problem(op, **case) for case in cases(op, used=["ldx", "ldy"]) if "ldx" in case]
    assert [[made.tensors[each].pad for each in "xy"] for made in padded] == [[16, 32], [32, 16]]


@pytest.mark.parametrize(
    ("axes", "message"),
    [({"dtype": "int8"}, "needs a floating-point dtype"), ({"affine": "wieght"}, "mean `weight`")],
)
def test_bad_axis(axes, message):
    with pytest.raises(SpecError, match=message):
        problem(ops.rmsnorm, rows=2, cols=2, **axes)
