import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pytest_kernels.check.compare import assert_close
from pytest_kernels.check.formats import format_of
from pytest_kernels.findings import KernelFault, SpecError

NARROW = [
    np.dtype(each)
    for each in (
        np.float16,
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e5m2fnuz,
    )
]
FLOATS = [np.dtype(np.float64), np.dtype(np.float32), *NARROW]


def message(actual, expected, **tolerance):
    """Of the mismatch, or None."""
    try:
        assert_close(actual, expected, **tolerance)
    except KernelFault as fault:
        kind, text = fault.kind, str(fault)
    else:
        return None
    assert kind == "mismatch"
    return text


def stepped(values, steps):
    bits = f"u{values.itemsize}"
    return (values.view(bits) + np.array(steps).astype(bits)).view(values.dtype)


def finite_values(dtype):
    with np.errstate(invalid="ignore"):
        values = (
            np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(float)
        )
    return np.unique(values[np.isfinite(values)])


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_spacing_and_rounding_agree_with_every_code(dtype):
    format, values = format_of(dtype), finite_values(dtype)
    positive = values[values >= 0]
    assert np.array_equal(format.ulp(positive[:-1]), np.diff(positive))
    for fraction in (0, 0.25, 0.5, 0.75):
        between = values[:-1] + fraction * np.diff(values)
        assert np.array_equal(format.round(between), between.astype(dtype).astype(float))


@given(st.sampled_from(FLOATS), st.integers(-4, 4), st.sampled_from([1, -1]), st.integers(1, 3))
def test_ulps_are_steps_in_the_type_of_actual(dtype, exponent, sign, steps):
    expected = np.array([sign * 2.0**exponent])
    actual = stepped(expected.astype(dtype), steps)
    assert not message(actual, expected, ulps=steps)
    assert message(actual, expected, ulps=steps - 1)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_no_tolerance_still_passes_the_nearest_number_and_no_other(dtype):
    expected = np.array([1 / 3, 1.0])
    assert not message(expected.astype(dtype), expected, ulps=0)
    for steps in ([1, 0], [-1, 0], [0, 1], [0, -1]):
        assert message(stepped(expected.astype(dtype), steps), expected, ulps=0)


@given(
    st.sampled_from(FLOATS),
    st.lists(st.tuples(st.floats(-100, 100), st.floats(-1, 1)), min_size=1, max_size=9),
    st.integers(-50, 0),
)
def test_the_advised_tolerance_passes_and_half_of_it_does_not(dtype, pairs, exponent):
    expected, noise = np.array(pairs).T
    actual = (expected + noise * 2.0**exponent).astype(dtype)
    if text := message(actual, expected, ulps=0):
        assume(not (dtype == np.float64 and "accuracy of fp32" in text))
        keyword, amount = re.search(r"tolerance=Tolerance\((\w+)=(\S+)\)$", text).groups()
        assert not message(actual, expected, **{keyword: float(amount)})
        assert message(actual, expected, **{keyword: float(amount) / 2})


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.floats(0, 2), st.floats(0, 1e6))
def test_rtol_and_atol_add_up(actual, expected, rtol, atol):
    excess = abs(actual - expected) - atol - rtol * abs(expected)
    if abs(excess) > 1e-6:
        assert bool(message([actual], [expected], rtol=rtol, atol=atol)) == (excess > 0)


@pytest.mark.parametrize("tolerance", [{}, {"atol": 1e300}, {"rtol": 10}, {"ulps": 1e6}], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_nan_and_inf_must_match(dtype, tolerance):
    values = [np.nan, np.inf, -np.inf, 0.0, float(ml_dtypes.finfo(dtype).max)]
    for i, actual in enumerate(values):
        for j, expected in enumerate(values):
            text = message(np.array([actual], dtype), [expected], **tolerance)
            if i == j:
                assert not text
            elif min(i, j) < 3:
                assert text.endswith("no tolerance= would pass: NaN and Inf must match")


@pytest.mark.parametrize(
    ("dtype", "expected", "passing"),
    [
        (np.float16, 65519, {65504}),
        (np.float16, 65520, {np.inf}),
        (np.float16, -1e9, {-np.inf}),
        (ml_dtypes.float8_e4m3fn, 460, {448}),
        (ml_dtypes.float8_e4m3fn, 1000, {448, np.nan}),
        (ml_dtypes.float8_e4m3fnuz, -np.inf, {-240, np.nan}),
        (ml_dtypes.float8_e5m2, 1e6, {57344, np.inf}),
        (ml_dtypes.float8_e5m2, np.inf, {np.inf}),
    ],
)
def test_overflow(dtype, expected, passing):
    format = format_of(np.dtype(dtype))
    for actual in (format.max, -format.max, np.nan, *[np.inf, -np.inf] * format.has_inf):
        assert (not message(np.array([actual], dtype), [expected], ulps=0)) == (actual in passing)


@given(st.sampled_from([np.int8, np.uint8, np.int64, np.uint64]), st.data())
def test_a_whole_atol_loosens_integers_and_never_wraps(dtype, data):
    limits = np.iinfo(dtype)
    values = st.sampled_from([limits.min, limits.min + 1, limits.max - 2, limits.max, 0, 1])
    a, b, atol = data.draw(values), data.draw(values), data.draw(st.integers(0, 2))
    passed = not message(np.array([a], dtype), np.array([b], dtype), atol=atol)
    assert passed == (abs(a - b) <= atol)


def test_bools_are_always_exact():
    assert message(np.array([True]), np.array([False]), atol=1)


def test_structs_compare_each_field_by_its_type():
    block = np.dtype([("d", "f2"), ("", "V2"), ("q", "i1", 2)])
    actual = np.zeros(3, block)
    actual["d"], actual["q"] = 1, 5
    right = {"d": np.full(3, 1.0005), "q": np.full((3, 2), 5)}
    assert not message(actual, right)
    assert not message(actual, actual.copy())
    assert "`actual.d`" in message(actual, right | {"d": np.full(3, 1.01)})
    assert "`actual.q`" in message(actual, right | {"q": np.full((3, 2), 6)}, atol=1)


@given(st.sampled_from([np.int64, np.uint64]), st.integers(2**53, 2**63 - 2))
def test_integers_compare_exactly(dtype, value):
    actual = np.array([value], dtype)
    assert not message(actual, np.array([value], np.int64))
    text = message(actual, np.array([value + 1], np.uint64), ulps=8, rtol=0.5, atol=9)
    assert f"= {value}, expected {value + 1}" in text
    assert bool(message(actual, [float(value)])) == (value != float(value))


def test_integers_do_not_wrap_or_truncate():
    assert message(np.array([255], np.uint8), [-1])
    assert message(np.array([1]), [1.5])
    assert message(np.array([0]), [np.nan])
    assert not message(np.array([True, False]), [1, 0])


def test_the_default_allows_rounding_and_cancellation_but_no_more():
    x, y = np.random.default_rng(0).standard_normal((2, 10_000)).astype(np.float32)
    exact = np.float32(1.7) * x.astype(float) + y
    assert not message(1.7 * x + y, exact)
    assert message((1.7 * x + y) * np.float32(1.00001), exact)
    assert message(np.zeros(3, np.float32), [1e-12, 1e-12, 0])
    assert message(np.float32([1e6, 1e6, 2e-3]), [1e6, 1e6, 1e-3])


@pytest.mark.parametrize("shapes", [((3,), (3, 1)), ((3,), ()), ((), (3,)), ((0,), (1,))])
def test_shapes_must_agree(shapes):
    assert f"has shape {shapes[0]}, expected {shapes[1]}" in message(*map(np.zeros, shapes))


def test_scalars_empty_arrays_and_views():
    assert not message(np.float32([2]), 2)
    assert "1 of 1 element\n  worst  actual[0] = 2.0, expected 3.0" in message(2.0, 3.0)
    assert "= 2, expected 3" in message(2, 3)
    assert not message(np.zeros((0, 3)), np.zeros((0, 3)))
    values = np.arange(90_000.0).reshape(300, 300)
    wrong = values.T.copy()
    wrong[299, 7] = 0
    assert "at row = 299 and at column = 7\n  worst  actual[299, 7]" in message(wrong, values.T)


@pytest.mark.parametrize("keyword", ["ulps", "rtol", "atol"])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "1"])
def test_bad_tolerance(keyword, value):
    with pytest.raises(SpecError, match=f"`{keyword}` must be a finite number, 0 or more"):
        assert_close([1], [1], **{keyword: value})


@pytest.mark.parametrize("value", [None, "text", [1j], [[1], [1, 2]], {"y": 1}], ids=repr)
def test_no_numbers(value):
    with pytest.raises(SpecError, match="`expected` is"):
        assert_close([1.0], value)
