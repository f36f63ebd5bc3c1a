"""The shortcuts of the comparison give the verdicts of the rounded interval itself."""

import ml_dtypes
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.check import intervals
from pytest_kernels.check.formats import format_of

DTYPES = [np.float16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]


@given(st.sampled_from(DTYPES), st.floats(-400, 400), st.floats(-3, 3), st.floats(0, 2))
def test_an_element_passes_if_it_is_between_the_rounded_limits(dtype, expected, off, allowed):
    ulp = format_of(np.dtype(dtype)).ulp(expected)
    actual = np.array([expected + off * ulp]).astype(dtype)
    expected, allowed = np.array([expected]), np.array([allowed * ulp])
    low, high = map(format_of(actual.dtype).round, (expected - allowed, expected + allowed))
    is_wrong = not low <= actual.astype(float) <= high
    assert intervals.find_wrong(actual, expected, allowed).tolist() == [is_wrong]
    assert intervals.has_wrong(actual, expected, allowed) == is_wrong


def test_an_infinite_allowance_does_not_admit_inf_in_the_last_chunk():
    expected = np.ones(2 * intervals._CHUNK + 1)
    actual, allowed = expected.astype(np.float32), expected * np.inf
    assert not intervals.has_wrong(actual, expected, allowed)
    actual[-1] = np.inf
    assert intervals.has_wrong(actual, expected, allowed)
    assert intervals.find_wrong(actual, expected, allowed).sum() == 1
