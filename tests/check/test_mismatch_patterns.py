"""A mismatch's map, and its pattern in words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels import KernelFault, assert_close
from pytest_kernels.check.picture import picture

RIGHT = np.random.default_rng(0).standard_normal((48, 96))
PATTERNS = "transposed", "constant", "shifted", "every wrong element"


def message(actual, expected=RIGHT, dtype="f4"):
    with pytest.raises(KernelFault) as caught:
        assert_close(np.ascontiguousarray(actual, dtype), expected)
    return str(caught.value)


def where(mask, wrong):
    return np.where(mask, wrong, RIGHT)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(
    ("actual", "words"),
    [
        (RIGHT.T.reshape(RIGHT.shape), "the output is transposed"),
        (RIGHT.reshape(96, 48).T, "the output is transposed"),
        (RIGHT * 2, "a constant factor of 2"),
        (-RIGHT, "a constant factor of -1"),
        (RIGHT + 3, "off by a constant +3"),
        (where(np.arange(96) % 32 == 31, 0), "every 32nd column (column = 31, 63, 95)"),
        (where(np.arange(96) > 90, 0), "every wrong element is 0"),
        (where(np.arange(96) > 90, np.nan), "every wrong element is NaN"),
        (np.roll(RIGHT, 1, 1), "it holds the previous column's values"),
        (np.vstack([RIGHT[1:], np.zeros(96)]), "it holds the next row's values"),
    ],
)
def test_patterns(actual, words, dtype):
    assert words in message(actual, dtype=dtype)


def test_integers():
    right = np.arange(64).reshape(8, 8) ** 2
    assert "transposed" in message(right.T, right, "i4")


@given(st.integers(0, 2**32), st.sampled_from([1e-5, 1e-3, 1, 100]), st.sampled_from(["f4", "f8"]))
def test_noise_has_no_pattern(seed, size, dtype):
    noise = size * np.random.default_rng([seed, 1]).standard_normal(RIGHT.shape)
    text = message(RIGHT + noise, dtype=dtype)
    assert not [words for words in PATTERNS if words in text]


def test_the_map_of_a_vector_and_of_a_batch():
    vector = message(np.arange(256) >= 250, np.zeros(256))
    legend = "each cell is 4 elements: # all wrong, + some wrong"
    assert f"  map ({legend})\n         {'.' * 62}+#\n" in vector
    batch = np.zeros((3, 2, 4))
    batch[2, 1, 3] = 1
    assert "map of actual[2] (# is a wrong element)\n       0 ....\n       1 ...#" in message(
        batch, 0 * batch
    )


@given(st.integers(1, 300), st.integers(1, 300), st.data())
def test_no_wrong_element_is_lost_from_a_map(rows, columns, data):
    mask = np.zeros((rows, columns), bool)
    row, column = (data.draw(st.integers(0, size - 1)) for size in mask.shape)
    mask[row, column] = True
    shown = picture(mask, 12, 64)
    assert len(shown.highest) <= 12
    assert shown.highest.shape[1] <= 64
    assert np.argwhere(shown.highest).tolist() == [[row // shown.cell[0], column // shown.cell[1]]]
