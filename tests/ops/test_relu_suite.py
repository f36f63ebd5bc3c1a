import numpy as np
import pytest
from support.check_models import cases, failures, problem, rounded, working

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.dtypes import FLOATS, NAMES


def relu(x):
    return np.where(x < 0, np.zeros_like(x), x)


@pytest.mark.parametrize("dtype", NAMES)
def test_right_kernel_passes(dtype):
    assert not failures(ops.relu, relu, dtype=dtype, block=64)


@pytest.mark.parametrize("dtype", FLOATS)
def test_zero_may_have_either_sign(dtype):
    assert not failures(ops.relu, lambda x: np.where(x <= 0, -0.0, working(x)), dtype=dtype)


@pytest.mark.parametrize(("dtype", "allowed"), [("fp32", True), ("bf16", True), ("fp16", False)])
def test_only_fp32_subnormals_may_be_flushed(dtype, allowed):
    tiny = 2.0 ** (-14 if dtype == "fp16" else -126)
    found = failures(ops.relu, lambda x: np.where(x < tiny, 0, working(x)), dtype=dtype)
    assert bool(found) != allowed


WRONG = {
    "fmaxf": ("fp32", lambda x: np.fmax(x, 0)),
    "mask multiply": ("fp16", lambda x: x * (x > 0)),
    "half of x + |x|": ("fp32", lambda x: (x + abs(x)) / 2),
    "sign bit": ("fp32", lambda x: np.where(np.signbit(x), 0, x)),
    "relu6": ("bf16", lambda x: np.minimum(relu(working(x)), 6)),
    "leaky": ("fp16", lambda x: np.where(x < 0, x * 1e-4, x)),
    "threshold": ("fp32", lambda x: np.where(x < 1e-20, 0, x)),
    "one ulp down": ("fp32", lambda x: np.where(x > 1, np.nextafter(x, 0), relu(x))),
    "saturating": ("fp16", lambda x: np.minimum(relu(x), 65504)),
    "bf16 through fp16": ("bf16", lambda x: rounded(relu(working(x)), "fp16")),
    "fp64 through fp32": ("fp64", lambda x: rounded(relu(x), "fp32")),
    "int32 through fp32": ("int32", lambda x: relu(x).astype(np.float32)),
    "int64 through fp64": ("int64", lambda x: relu(x).astype(np.float64)),
    "uint8 as signed": ("uint8", lambda x: relu(x.view(np.int8))),
    "int8 as unsigned": ("int8", lambda x: x),
    "16-bit index": ("fp32", lambda x: relu(x[np.arange(len(x)) % 2**16])),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name):
    dtype, model = WRONG[name]
    for seed in range(3):
        assert failures(ops.relu, model, [seed], dtype=dtype, block=64)


def test_sizes_follow_the_block_unless_given():
    assert {1, 95, 96, 97} <= {case["n"] for case in cases(ops.relu, block=96)}
    given = cases(ops.relu, block=96, n=10)
    assert {case["n"] for case in given} == {10}
    assert [case.get("inputs") for case in given] == [None, "wide", "nan", "inf"]


@pytest.mark.parametrize("op", [ops.relu, ops.softmax, ops.gemm], ids=lambda op: op.name)
@pytest.mark.parametrize("dtype", FLOATS)
def test_cases_declare_the_special_values_that_they_hold(op, dtype):
    for case in cases(op, "extended", dtype=dtype, block=8):
        needed = set(call(op.needs, case, "needs"))
        assert needed <= set(op.features)
        tensors = problem(op, **case).tensors
        inputs = [working(tensors[name].values) for name in ("x", "a", "b") if name in tensors]
        assert any(np.isnan(each).any() for each in inputs) == ("nan" in needed), case
        assert any(np.isinf(each).any() for each in inputs) == bool(needed & {"inf", "masked"})
        assert any(each.size == 0 for each in inputs) == ("empty" in needed), case


@pytest.mark.parametrize("op", [ops.relu, ops.softmax, ops.gemm], ids=lambda op: op.name)
def test_smoke_is_small_and_extended_holds_it(op):
    smoke, extended = cases(op, block=16), cases(op, "extended", block=16)
    assert 6 <= len(smoke) <= 22
    assert extended[: len(smoke)] == smoke != extended


@pytest.mark.parametrize("op", [ops.relu, ops.softmax, ops.gemm], ids=lambda op: op.name)
def test_misspelt_inputs(op):
    with pytest.raises(SpecError, match="did you mean `random`"):
        problem(op, **cases(op, inputs="randon")[0])
