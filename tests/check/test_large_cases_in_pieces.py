"""A large pointwise case is computed in pieces, with the same results as in one."""

import numpy as np
import pytest

from pytest_kernels import In, KernelFault, Op, Out, ops
from pytest_kernels.check import problem
from pytest_kernels.device import archs

TARGET = archs.emulated_target("gfx90a")
TENSORS = {"x": In("n"), "y": Out("n")}


def both(monkeypatch, op, **axes):
    """The case as a small one, and as a large one, each with its reference computed."""
    for axis, value in op.defaults.items():
        axes.setdefault(axis, value)
    for large in (10**9, 100):
        monkeypatch.setattr(problem, "_LARGE", large)
        monkeypatch.setattr(problem, "_PIECE", 64)
        case = problem.Problem(op, {"n": 1000, **axes}, TARGET, 0)
        assert case.expected
        yield case


@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "add", "mul", "cast"])
def test_the_suites(monkeypatch, name):
    axes = dict(x_dtype="fp32", y_dtype="fp16", rounding="nearest", saturate=False)
    whole, pieces = both(monkeypatch, getattr(ops, name), inputs="wide", **axes)
    assert pieces._is_in_pieces
    np.testing.assert_equal(pieces.expected, whole.expected)
    np.testing.assert_equal(pieces._stated_bounds, whole._stated_bounds)


@pytest.mark.parametrize(
    ("reference", "is_pointwise"),
    [
        (lambda x, n: np.where(x > 0, np.exp(x), x / n).clip(-1, 9), True),
        (lambda x: x - x.mean(), False),
        (lambda x: np.add.accumulate(x), False),
        (lambda x: x[::-1], False),
        (lambda x: x / len(x), False),
        (lambda x, n: x + (np.arange(n) > 900), False),
        (lambda x: np.asarray(x) / np.size(x), False),
        (lambda x: x * (x @ x), False),
    ],
)
def test_only_a_pointwise_reference_is_split(monkeypatch, reference, is_pointwise):
    whole, pieces = both(monkeypatch, Op(TENSORS, reference))
    assert pieces._is_in_pieces == is_pointwise
    np.testing.assert_equal(pieces.expected, whole.expected)
    assert pieces.rejects_zeros(None) == {"y"}
    y = whole.expected["y"].astype(np.float32)
    pieces.verify({"y": y}, None)
    y[-1] += 1 + abs(y[-1])
    with pytest.raises(KernelFault, match="at n = 999"):
        pieces.verify({"y": y}, None)
