import numpy as np
import pytest
from support.check_models import SEEDS, cases, failures, problem, working

from pytest_kernels import ops
from pytest_kernels.findings import SpecError

USED = ["bins", "lo", "hi"]


def count(index, bins):
    index = index.astype(np.float64)
    return np.bincount(index[(index >= 0) & (index < bins)].astype(int), minlength=bins)


def right(x, bins, lo, hi):
    return count((x.astype(float) - lo) * bins / (hi - lo), bins)


def single(formula):
    def model(x, bins, lo, hi):
        x, (low, high, many) = working(x), np.float32([lo, hi, bins])
        index = formula(x[(low <= x) & (x < high)], low, high, many)
        return count(np.minimum(index, bins - 1), bins)

    return model


FORMULAS = {
    "scale": single(lambda x, lo, hi, bins: (x - lo) * (bins / (hi - lo))),
    "fraction": single(lambda x, lo, hi, bins: (x - lo) / (hi - lo) * bins),
    "width": single(lambda x, lo, hi, bins: (x - lo) / ((hi - lo) / bins)),
    "reciprocal": single(lambda x, lo, hi, bins: (x - lo) * bins * (1 / (hi - lo))),
}


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "uint64", "fp64", "bf16", "fp8"])
def test_right_kernel_passes(dtype):
    assert not failures(ops.histogram, right, used=USED, dtype=dtype)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize("given", [{}, {"lo": -0.3, "hi": 0.7}, {"bins": 49}], ids=str)
def test_no_bin_depends_on_a_rounding(formula, dtype, given):
    assert not failures(ops.histogram, FORMULAS[formula], SEEDS, used=USED, dtype=dtype, **given)


def test_upper_edge_counts_only_if_inclusive():
    def model(x, bins, lo, hi):
        return np.histogram(x.astype(float), bins, (lo, hi))[0]

    assert not failures(ops.histogram, model, dtype="fp32", inclusive=True)
    [finding] = failures(ops.histogram, model, dtype="fp32")
    assert "upper_edge" in finding


@pytest.mark.parametrize("dtype", ["fp32", "fp64", "fp16", "bf16", "fp8"])
def test_a_kernel_that_clamps_gets_the_value_under_hi(dtype):
    def clamped(x, bins, lo, hi):
        x = x.astype(float)
        return count(np.minimum((x[(lo <= x) & (x < hi)] - lo) * bins / (hi - lo), bins - 1), bins)

    def unclamped(x, bins, lo, hi):
        return count((working(x) - np.float32(lo)) * np.float32(bins / (hi - lo)), bins)

    assert not failures(ops.histogram, clamped, used=USED, dtype=dtype, clamps=True)
    if dtype == "fp32":
        [finding] = failures(ops.histogram, unclamped, used=USED, dtype=dtype, clamps=True)
        assert "under_hi" in finding


WRONG = {
    "16-bit counters": ("uint8", lambda x, bins: count(x, bins).astype(np.uint16)),
    "signed bytes": ("uint8", lambda x, bins: count(x.view(np.int8), bins)),
    "loses the tail": ("int32", lambda x, bins: count(x[: len(x) & -4], bins)),
    "loses the last bin": ("uint8", lambda x, bins: count(x[x < 255], bins)),
    "one bin a thread": ("int32", lambda x, bins: count(x[x < 1024], bins)),
    "clamps outliers": ("int32", lambda x, bins: count(np.clip(x, 0, bins - 1), bins)),
    "16-bit bin": ("int32", lambda x, bins: count(x.astype(np.int16), bins)),
    "32-bit bin": ("int64", lambda x, bins: count(x.astype(np.int32), bins)),
    "truncates towards bin 0": ("fp32", lambda x, bins: count(np.trunc(x), bins)),
    "rounds": ("fp16", lambda x, bins: count(np.rint(x), bins)),
    "edges go down": ("fp32", lambda x, bins: count(np.where(x, np.ceil(x) - 1, 0), bins)),
    "NaN in bin 0": ("fp32", lambda x, bins: count(np.nan_to_num(x), bins)),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name):
    dtype, model = WRONG[name]
    for seed in SEEDS:
        assert failures(ops.histogram, model, [seed], used=["bins"], dtype=dtype)


@pytest.mark.parametrize("dtype", ["uint8", "fp32"])
def test_range_varies_where_the_kernel_takes_it(dtype):
    assert not failures(ops.histogram, lambda x, bins: count(x, bins), dtype=dtype)
    assert failures(ops.histogram, lambda x, bins: count(x, bins), used=USED, dtype=dtype)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bins": 0}, "`bins` must be an integer, 1 or more"),
        ({"lo": 2, "hi": 2}, "`lo` must be below `hi`"),
        ({"dtype": "uint8", "lo": 300}, "no uint8 value lies between"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(SpecError, match=message):
        problem(ops.histogram, **cases(ops.histogram, **given)[0])
