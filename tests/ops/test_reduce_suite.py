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

BLOCK = 64


def found(reduction, model, seeds=(0,), **given):
    return failures(ops.reduce, model, seeds, reduction=reduction, block=BLOCK, **given)


def by_lane(x, filler=0):
    """As (row, turn, lane)."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % BLOCK)], constant_values=filler)
    return padded.reshape(len(x), -1, BLOCK)


def without(x, columns):
    """With those columns left out, unless they are all."""
    return np.delete(x, columns, axis=1) if x.shape[1] > 1 else x


def lane_sums(x):
    return in_order(by_lane(x), axis=1)


RIGHT_SUMS = {
    "pairwise": lambda x: x.sum(axis=1),
    "in order": in_order,
    "backwards": lambda x: in_order(x[:, ::-1]),
    "by lane": lambda x: in_order(lane_sums(x)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RIGHT_SUMS)
def test_right_sum_passes(name, dtype):
    assert not found("sum", lambda x: RIGHT_SUMS[name](working(x)), SEEDS, dtype=dtype)


WRONG_SUMS = {
    "last term lost": lambda x: without(x, -1).sum(axis=1),
    "one term of a long row lost": lambda x: x[:, :4097].sum(1) + x[:, 4098:].sum(1),
    "last lane lost": lambda x: lane_sums(x)[:, :-1].sum(axis=1),
    "tail repeats the last term": lambda x: x.sum(axis=1) + -x.shape[1] % BLOCK * x[:, -1],
    "fp16 accumulator": lambda x: in_order(by_lane(x).astype("f2"), axis=1).sum(1, "f4"),
    "bf16 partial sums": lambda x: rounded(lane_sums(x), "bf16").sum(axis=1),
    "NaN skipped": lambda x: np.nansum(x, axis=1),
    "Inf clamped": lambda x: x.clip(-3e38, 3e38).sum(axis=1),
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", WRONG_SUMS)
def test_wrong_sum_fails(name, dtype):
    for seed in SEEDS:
        assert found("sum", lambda x: WRONG_SUMS[name](working(x)), [seed], dtype=dtype)


@pytest.mark.parametrize(("dtype", "bits"), [("fp16", 11), ("bf16", 8), ("fp64", 24)])
def test_truncation_fails(dtype, bits):
    assert found("sum", lambda x: truncated(working(x).sum(axis=1), bits), dtype=dtype)


@pytest.mark.parametrize("types", ["int8 int32", "uint8 uint32", "int32 int32", "int32 int64"])
def test_integer_sums_are_exact(types):
    axes = dict(zip(("dtype", "y_dtype"), types.split(), strict=True))
    assert not found("sum", lambda x: x.sum(axis=1), SEEDS, **axes)
    assert found("sum", lambda x: x.sum(1, np.int16 if x.itemsize == 1 else np.float32), **axes)


def test_atomic_sums_in_a_narrow_type_must_be_declared():
    def model(x, y):
        for part in np.array_split(working(x), 2, axis=1):
            y = y + part.sum(axis=1).astype(y.dtype)
        return y

    assert found("sum", model, dtype="fp16", atomic=True)
    assert not found("sum", model, SEEDS, dtype="fp16", atomic=True, roundings=2)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("reduction", ["max", "argmax"])
def test_right_maximum_passes(reduction, dtype):
    def model(x):
        return getattr(np, reduction)(x if x.dtype.kind in "iu" else working(x), axis=1)

    assert not found(reduction, model, SEEDS, dtype=dtype)


def lanes_lost(x, lanes):
    return np.where(np.isin(np.arange(x.shape[1]) % BLOCK, lanes), -np.inf, x)


# What the comparisons see in place of x.
WRONG_VIEWS = {
    "starts from 0": lambda x: np.maximum(x, 0),
    "starts from -1e4": lambda x: np.maximum(x, -1e4),
    "drops NaN": lambda x: np.where(np.isnan(x), -np.inf, x),
    "magnitudes": np.abs,
    "last element lost": lambda x: without(x, -1),
    "one lane lost": lambda x: lanes_lost(x, [37]),
    "long rows cut": lambda x: x[:, :4096],
    "compared in 7 bits": lambda x: truncated(x, 7),
}


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
@pytest.mark.parametrize("reduction", ["max", "argmax"])
@pytest.mark.parametrize("name", WRONG_VIEWS)
def test_wrong_maximum_fails(name, reduction, dtype):
    def model(x):
        return getattr(np, reduction)(WRONG_VIEWS[name](working(x)), axis=1)

    for seed in SEEDS:
        assert found(reduction, model, [seed], dtype=dtype)


def test_a_masked_row_has_no_finite_maximum():
    assert found("max", lambda x: x.max(axis=1, initial=np.finfo("f4").min))


def last_of_equals(x):
    return x.shape[1] - 1 - x[:, ::-1].argmax(axis=1)


def lowest_lane_of_equals(x):
    lanes = by_lane(x, -np.inf)
    lane = lanes.max(axis=1).argmax(axis=1)
    return lanes[np.arange(len(x)), :, lane].argmax(axis=1) * BLOCK + lane


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
@pytest.mark.parametrize("model", [last_of_equals, lowest_lane_of_equals])
def test_other_tie_breaks_fail_only_the_cases_that_need_ties(model, dtype):
    wrong = failed_inputs(found("argmax", lambda x: model(working(x)), SEEDS, dtype=dtype))
    assert "ties" in wrong
    assert all("ties" in ops.reduce.needs(reduction="argmax", inputs=each) for each in wrong)


def test_a_16_bit_index_fails():
    assert found("argmax", lambda x: x.argmax(axis=1).astype(np.uint16))


def test_strides_vary_only_where_the_kernel_takes_them():
    assert not any("ldx" in case for case in cases(ops.reduce, "extended"))
    [case] = (case for case in cases(ops.reduce, used=["ldx"], cols=5) if "ldx" in case)
    assert problem(ops.reduce, **case).tensors["x"].pad == 16


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"reduction": "argmx"}, "did you mean `argmax`"),
        ({"reduction": "max", "cols": 0}, "the max of an empty row is undefined"),
        ({"dtype": "int32", "inputs": "nan"}, "need a floating-point dtype"),
        ({"ldx": 1}, "`ldx` is 1, but a row of `x` holds 2"),
    ],
)
def test_bad_axis(axes, message):
    with pytest.raises(SpecError, match=message):
        problem(ops.reduce, **{"rows": 2, "cols": 2, **axes}).rejects_zeros(None)
