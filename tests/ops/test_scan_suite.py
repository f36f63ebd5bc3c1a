import numpy as np
import pytest
from support.check_models import SEEDS, failed_inputs, failures, rounded, truncated, working

from pytest_kernels import ops
from pytest_kernels.spec.dtypes import FLOATS

BLOCK = 64


def found(model, seeds=(0,), **given):
    return failures(ops.scan, model, seeds, block=BLOCK, **given)


def shifted(x):
    return np.insert(x, 0, 0)[:-1]


def doubling(x):
    """Hillis and Steele's."""
    x, step = x.copy(), 1
    while step < len(x):
        x[step:] = x[step:] + x[:-step]
        step *= 2
    return x


def tiled(x, offsets=lambda totals: shifted(totals.cumsum())):
    sums = np.pad(x, (0, -len(x) % BLOCK)).reshape(-1, BLOCK).cumsum(axis=1)
    return (sums + offsets(sums[:, -1])[:, None]).ravel()[: len(x)]


RIGHT = {"in order": np.cumsum, "doubling": doubling, "tiled": tiled}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RIGHT)
def test_right_kernel_passes(name, dtype):
    def model(x, exclusive):
        sums = RIGHT[name](working(x))
        return shifted(sums) if exclusive else sums

    assert not found(model, SEEDS, dtype=dtype, used=["exclusive"])


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_offsets_by_subtraction_fail_only_on_nan_and_inf(dtype):
    def offsets(x):
        return tiled(working(x), lambda totals: totals.cumsum() - totals)

    def elements(x):
        return working(x).cumsum() - working(x)

    assert failed_inputs(found(offsets, SEEDS, dtype=dtype)) == {"nan", "inf"}
    assert failed_inputs(found(elements, SEEDS, dtype=dtype, exclusive=True)) == {"nan", "inf"}


def looks_back(tiles):
    return lambda totals: shifted(np.convolve(totals, np.ones(tiles, "f4"))[: len(totals)])


WRONG = {
    "exclusive": lambda x: shifted(x.cumsum()),
    "no carry": lambda x: tiled(x, np.zeros_like),
    "carry of one tile": lambda x: tiled(x, looks_back(1)),
    "carry of one wave of tiles": lambda x: tiled(x, looks_back(64)),
    "carry in bf16": lambda x: tiled(x, lambda totals: rounded(shifted(totals.cumsum()), "bf16")),
    "totals in fp16": lambda x: tiled(x, lambda totals: shifted(rounded(totals, "fp16").cumsum())),
    "fp16 accumulator": lambda x: x.astype(np.float16).cumsum(),
    "truncated": lambda x: truncated(x.cumsum(), 8),
    "NaN skipped": np.nancumsum,
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name, dtype):
    for seed in SEEDS:
        assert found(lambda x: WRONG[name](working(x)), [seed], dtype=dtype)


def test_a_kernel_that_takes_exclusive_must_heed_it():
    assert not found(lambda x: x.cumsum())
    assert found(lambda x: x.cumsum(), used=["exclusive"])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_integers_are_exact(dtype):
    assert not found(lambda x: x.cumsum(), SEEDS, dtype=dtype, tier="extended")
    assert found(lambda x: working(x).cumsum(), dtype=dtype)


def test_a_further_rounding_must_be_declared():
    def model(x):
        return WRONG["carry in bf16"](working(x))

    assert not found(model, SEEDS, dtype="bf16", roundings=1)
