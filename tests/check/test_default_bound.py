"""The bound of an op that states none: forgiving of order and precision, but not of errors."""

import math

import numpy as np
import pytest
from numpy import cos
from support.check_models import SEEDS, failures, in_order, problem, rounded, truncated, working

from pytest_kernels.findings import SpecError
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


def around(mean, spread=1):
    return lambda rng, shape: mean + spread * rng.standard_normal(shape)


def centred_variance(x):
    x = x - in_order(x) / np.float32(len(x))
    return in_order(x * x) / len(x)


def shifted_softmax(x):
    terms = np.exp(x - x.max())
    return terms / in_order(terms)


@pytest.mark.parametrize("mean", [1e3, 1e4, 1e5])
def test_an_unstable_variance_excuses_no_kernel(mean):
    op = unary(lambda x: (x * x).mean() - x.mean() ** 2, 1, init=around(mean))
    assert not failures(op, centred_variance, SEEDS, n=100)
    assert len(failures(op, lambda x: 0, SEEDS, n=100)) == len(SEEDS)
    assert failures(op, lambda x: in_order(x * x) / 100 - (in_order(x) / 100) ** 2, SEEDS, n=100)


def test_nor_does_one_of_integers():
    tensors = {"x": In("n", dtype="int16", init=around(1e4, 3)), "y": Out(1)}
    op = Op(tensors, lambda x: (x.astype(float) ** 2).mean() - x.mean() ** 2)
    assert not failures(op, lambda x: centred_variance(working(x - x[0])), SEEDS, n=100)
    assert len(failures(op, lambda x: 1.1 * x.var(), SEEDS, n=100)) == len(SEEDS)


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_large_logits_excuse_no_softmax(dtype):
    op = unary(lambda x: np.exp(x) / np.exp(x).sum(), init=around(200))
    assert not failures(op, lambda x: shifted_softmax(working(x)), SEEDS, dtype=dtype, n=100)
    assert failures(op, lambda x: 0.75 * shifted_softmax(working(x)), dtype=dtype, n=100)


FREQUENCIES = 10000.0 ** (-np.arange(48) / 48)
ANGLES = {
    "integer input": lambda pos: np.cos(pos[:, None] * 10000.0 ** (-np.arange(48) / 48)),
    "no input": lambda last: np.cos(np.outer(np.arange(last - 8, last), FREQUENCIES)),
    "imported name": lambda pos: cos(np.einsum("i,j", pos, FREQUENCIES)),
    "complex": lambda pos: np.exp(1j * np.outer(pos, FREQUENCIES)).real,
    "scalars": lambda pos: [[math.cos(p * f) for f in FREQUENCIES] for p in pos.tolist()],
}


@pytest.mark.parametrize("last", [4096, 131072])
@pytest.mark.parametrize("name", ANGLES)
def test_an_angle_may_be_rounded_to_fp32_but_no_further(name, last):
    positions = In(8, dtype="int32", init=np.arange(last - 8, last))
    op = Op({"pos": positions, "y": Out(8, 48)}, ANGLES[name])
    single = np.float32(10000) ** (-np.arange(48, dtype="f4") / 48)
    assert not failures(op, lambda pos: np.cos(np.outer(working(pos), single)), last=last)
    assert failures(op, lambda pos: np.cos(np.outer(pos, single * (1 + 2e-5))), last=last)
    assert isinstance(np.cos, np.ufunc)
    assert cos is np.cos
    assert type(np.arange(1)) is np.ndarray


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("cast", [np.float64, np.float32])
def test_cancellation_within_one_tensor_passes_in_every_element(dtype, cast):
    def determinant(x):
        return x[0] * x[1] - x[2] * x[3]

    op = Op({"x": In(4, "n"), "y": Out("n")}, lambda x: determinant(x.astype(cast)))
    assert not failures(op, determinant, SEEDS, dtype=dtype, n=50_000)
    assert not failures(op, lambda x: determinant(x.astype("f8")), SEEDS, dtype=dtype, n=50_000)


def test_a_formula_that_cancels_may_lose_its_tail():
    op = unary(gelu, init=around(0, 3))
    erfc = np.vectorize(math.erfc)
    assert not failures(op, gelu, SEEDS, n=2000)
    assert not failures(op, lambda x: x / 2 * erfc(-x / 2**0.5), SEEDS, n=2000)


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_a_polynomial_may_be_evaluated_as_the_reference_does(dtype):
    def cubic(x):
        return ((x * 0.3 - 1.1) * x + 0.7) * x - 0.2

    assert not failures(unary(cubic), cubic, dtype=dtype, n=10_000)
    assert failures(unary(cubic), lambda x: cubic(x) + 0.01, dtype=dtype, n=10_000)


def test_a_very_long_sum_in_order_passes():
    assert not failures(unary(lambda x: x @ x, 1), lambda x: in_order(x * x), n=1_000_000)


def test_a_sum_of_equal_terms_passes():
    assert not failures(unary(lambda x: x.sum(), 1, init=0.1), lambda x: in_order(x), n=100_000)


def test_a_sum_that_cancels_to_nothing_passes():
    def centred(rng, n):
        values = rng.standard_normal(n)
        return values - values.mean()

    assert not failures(
        unary(lambda x: x.sum(), 1, init=centred), lambda x: in_order(x), SEEDS, n=5000
    )


def test_an_element_within_rounding_of_a_step_may_fall_on_either_side():
    op = unary(lambda x: np.floor(x / 0.7), init=around(0, 1e4))
    assert not failures(op, lambda x: np.floor(x * np.float32(1 / 0.7)), SEEDS, n=20_000)
    assert failures(op, lambda x: np.floor(x / 0.7 + 0.02), n=20_000)


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_an_exact_tie_may_not(dtype):
    op = unary(lambda x: np.round(4 * x))
    assert failures(op, lambda x: np.floor(4 * working(x) + 0.5), dtype=dtype, n=10_000)
    greater = Op({"x": In("n"), "z": In("n"), "y": Out("n")}, lambda x, z: 1.0 * (x > z))
    assert failures(greater, lambda x, z: x >= z, dtype=dtype, n=100_000)


def test_but_a_tie_between_quotients_may():
    op = unary(
        lambda x: np.round(x / (x.max() / 127)), init=lambda rng: rng.random() / 2 ** np.arange(3)
    )
    for rounding in (np.floor, np.ceil):
        assert not failures(op, lambda x: [127, rounding(63.5), 32], range(10), n=3)  # noqa: B023


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8)])
@pytest.mark.parametrize("n", [200, 100_000])
def test_truncation_fails(dtype, bits, n):
    found = failures(
        SAXPY, lambda x, y: truncated(1.7 * working(x) + y, bits), SEEDS, dtype=dtype, n=n
    )
    assert len(found) == len(SEEDS)
    assert "the result is truncated toward zero" in found[0]


@pytest.mark.parametrize("init", ["random", "positive", "integers", 0.3])
@pytest.mark.parametrize("n", [40, 2000])
def test_the_bias_of_a_rounded_constant_passes(init, n):
    for factor in np.linspace(1, 1.02, 12):
        op = unary(lambda x, factor: x * factor, init=init)
        axes = {"dtype": "bf16", "n": n, "factor": factor}
        assert not failures(op, lambda x, factor: x * x.dtype.type(factor), SEEDS, **axes)


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8)])
def test_it_passes_before_further_roundings_too_but_truncating_twice_fails(dtype, bits):
    op = Op({"x": In("n"), "w": In("n"), "y": Out("n")}, lambda x, w: x * w)
    for factor in 1 + np.array([-2, -1.5, 1.5, 2]) * 2.0**-bits:

        def scaled(x, w, factor=factor):
            return rounded(working(x) * factor, dtype) * working(w)

        assert not failures(op, scaled, SEEDS, dtype=dtype, n=2000)

    def twice(x, w):
        return truncated(truncated(working(x) * 1.3, bits) * working(w) / 1.3, bits)

    found = failures(op, twice, SEEDS, dtype=dtype, n=2000)
    assert len(found) == len(SEEDS)
    assert "truncated toward zero" in found[0]


def narrow_layernorm(x):
    """Every operation rounds to 16 bits, but the sums are kept in fp32."""
    centred = x - working(x).mean().astype(x.dtype)
    return centred / np.sqrt(working(centred * centred).mean().astype(x.dtype))


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8)])
def test_errors_that_each_could_be_rounding_fail_if_they_are_everywhere(dtype, bits):
    def shrunk(x):
        return layernorm(working(x)) * (1 - 3.5 * 2.0**-bits)

    op = unary(layernorm, init="uniform")
    found = failures(op, shrunk, SEEDS, dtype=dtype, n=2000)
    assert len(found) == len(SEEDS)
    assert "their root mean square is" in found[0]
    assert not failures(op, narrow_layernorm, range(10), dtype=dtype, n=2000)


def test_so_does_a_wrong_scale_whose_errors_have_no_bias():
    def quantise(x, levels=127):
        step = np.abs(x).max(axis=1, keepdims=True) / x.dtype.type(levels)
        return np.rint(x / step) * step

    op = Op({"x": In(32, 256), "y": Out(32, 256)}, lambda x: quantise(x))
    assert len(failures(op, lambda x: quantise(working(x), 128), SEEDS, dtype="bf16")) == len(SEEDS)
    assert not failures(op, lambda x: quantise(x), SEEDS, dtype="bf16")


def test_a_formula_with_large_terms_may_have_large_errors_everywhere():
    def cubic(x):
        return ((x - 6) * x + 12) * x - 7

    op = unary(cubic, init=lambda rng, n: rng.uniform(1.8, 2.2, n) * rng.choice([1, 0.6, 1.3], n))
    assert not failures(op, cubic, SEEDS, dtype="fp16", n=4000)


def test_a_reference_that_changes_its_answer_is_an_error():
    noise = np.random.default_rng(0)
    made = problem(unary(lambda x: x * (1 + 1e-6 * noise.random())), n=10)
    with pytest.raises(SpecError, match=r"another answer .* y\[0\] was"):
        made.verify({"y": 2 * made.tensors["x"].values}, None)


def test_one_that_sums_in_another_order_is_not():
    order = np.random.default_rng(0)
    op = unary(lambda x: order.permutation(x).sum(), 1)
    assert not failures(op, lambda x: in_order(x), SEEDS, n=1000)


def test_an_accurate_output_costs_one_call_of_the_reference():
    calls = []
    made = problem(unary(lambda x: calls.append(1) or 3 * x), n=100)
    made.verify({"y": 3 * made.tensors["x"].values}, None)
    assert len(calls) == 1
