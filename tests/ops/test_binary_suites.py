import numpy as np
import pytest
from support.check_models import SEEDS, cases, failures, problem, rounded, truncated, working

from pytest_kernels import ops
from pytest_kernels.spec.dtypes import FLOATS, NAMES

FUNCTIONS = {ops.add: np.add, ops.mul: np.multiply}
each_op = pytest.mark.parametrize("op", FUNCTIONS, ids=lambda op: op.name)


def flushed(x, tiny=2.0**-126):
    return np.where(np.abs(x) < tiny, 0, x)


def ties_away(x, bits):
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(np.trunc(fraction * 2**bits + np.copysign(0.5, x)), exponent - bits)


@each_op
@pytest.mark.parametrize("dtype", NAMES)
def test_right_kernel_passes(op, dtype):
    widen = working if dtype in FLOATS else np.asarray
    assert not failures(op, lambda a, b: FUNCTIONS[op](widen(a), widen(b)), SEEDS, dtype=dtype)


@each_op
@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_fp32_subnormals_may_be_flushed(op, dtype):
    def model(a, b):
        return flushed(FUNCTIONS[op](flushed(working(a)), flushed(working(b))))

    assert not failures(op, model, SEEDS, dtype=dtype)


@each_op
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_signed_results_do_not_overflow(op, dtype):
    tensors = problem(op, dtype=dtype, n=10_000, inputs="wide").tensors
    exact = FUNCTIONS[op](*(tensors[name].values.astype(object) for name in "ab"))
    limits = np.iinfo(dtype)
    assert limits.min <= exact.min() < limits.min // 4
    assert limits.max // 4 < exact.max() <= limits.max


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("given", [{}, {"alpha": 2.7}])
@pytest.mark.parametrize("widen", [working, lambda x: x.astype(float)], ids=["apart", "fused"])
def test_alpha_may_be_fused(dtype, given, widen):
    def model(a, b, alpha):
        return (widen(a) + np.float32(alpha) * widen(b)).astype(np.float32)

    assert not failures(ops.add, model, SEEDS, used=["alpha"], dtype=dtype, **given)


def test_alpha_varies_only_where_the_kernel_takes_it():
    assert not any("alpha" in case for case in cases(ops.add) + cases(ops.mul, used=["alpha"]))
    assert failures(ops.add, lambda a, b, alpha: alpha * a + b, used=["alpha"])
    assert not failures(ops.add, lambda a, b, alpha: a + alpha * b, used=["alpha"], dtype="int64")


WRONG = {
    "truncates": ("bf16", lambda f, a, b: truncated(f(working(a), working(b)), 8)),
    "ties away": ("fp32", lambda f, a, b: ties_away(f(a.astype(float), b), 24)),
    "flushes fp16": ("fp16", lambda f, a, b: flushed(f(a, b), 2.0**-14)),
    "saturates": ("fp16", lambda f, a, b: np.clip(f(working(a), b), -65504, 65504)),
    "drops NaN": ("fp32", lambda f, a, b: np.fmax(f(a, b), -np.inf)),
    "skips zeros": ("fp32", lambda f, a, b: np.where(b == 0, f(np.nan_to_num(a), b), f(a, b))),
    "bf16 through fp16": ("bf16", lambda f, a, b: rounded(f(working(a), b), "fp16")),
    "fp64 through fp32": ("fp64", lambda f, a, b: rounded(f(a, b), "fp32")),
    "int32 through fp32": ("int32", lambda f, a, b: f(working(a), working(b))),
    "int64 through fp64": ("int64", lambda f, a, b: f(a.astype(float), b)),
    "int64 as int": ("int64", lambda f, a, b: f(a, b).astype(np.int32)),
    "int8 saturates": ("int8", lambda f, a, b: np.clip(f(a.astype(int), b), -128, 127)),
    "a twice": ("fp8", lambda f, a, b: f(working(a), working(a))),
    "16-bit index": ("fp32", lambda f, a, b: f(a, b[np.arange(len(b)) % 2**16])),
}


@each_op
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(op, name):
    dtype, model = WRONG[name]
    for seed in SEEDS:
        assert failures(op, lambda a, b: model(FUNCTIONS[op], a, b), [seed], dtype=dtype)
