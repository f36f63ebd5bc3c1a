"""`check=`, for outputs with several right answers."""

import json

import numpy as np
import pytest
from support.check_models import problem

from pytest_kernels import In, InOut, Op, Out
from pytest_kernels.findings import KernelFault, SpecError

SPECS = """
def argsort(reference=None, bug=0, **check):
    op = Op({"x": In("n", init="integers"), "order": Out("n", dtype="int32")}, reference, **check)
    return Kernel(
        op=op, source=SOURCE, entry="top_k", launch=lambda n: Launch(1, n), smoke=dict(n=[1, 20]),
        args=lambda x, order, n: (x, None, order, n, n, bug),
    )

def asserts(x, order, n):
    assert sorted(order) == list(range(n))
    assert_close(x[order], np.sort(x)[::-1])

def fails(x, order):
    if len(set(order)) < len(x) or (np.diff(x[order]) > 0).any():
        pytest.fail("not sorted")

def top(op, bug=0):
    return Kernel(
        op=op, source=SOURCE, entry="top_k", args="x, values, indices, n, k, bug",
        launch=Launch(1, 20), smoke=dict(n=20, k=5, bug=bug),
    )
"""


def test_ties(judge, manual, project):
    failed = judge(
        SPECS
        + manual("tolerances.md", "python", "check=")
        + """
from dataclasses import replace
both = replace(top_k, reference=lambda x, k: {"values": -np.sort(-x)[:k], "indices": np.arange(k)})
right_top, wrong_top = top(top_k), top(top_k, bug=1)
right_both, wrong_both = top(both), top(both, bug=1)

def by_expected(x, order, expected):
    return x[order] == x[expected]

stable = lambda x: np.argsort(-x, kind="stable")
wrong_without_check = argsort(stable)
right_asserts, wrong_asserts = argsort(check=asserts), argsort(check=asserts, bug=1)
right_fails, wrong_fails = argsort(stable, check=fails), argsort(stable, check=fails, bug=1)
right_array = argsort(stable, check=by_expected)
wrong_array = argsort(stable, check=by_expected, bug=1)
def parts(x, order):
    yield x[order] == np.sort(x)[::-1]
    yield len(set(order)) == len(x)

listed = lambda x, order: list(parts(x, order))
right_yields, wrong_yields = argsort(check=parts), argsort(check=parts, bug=1)
right_list, wrong_list = argsort(check=listed), argsort(check=listed, bug=1)
wrong_silent = argsort(check=lambda x, order: None)
wrong_accepts_zeros = argsort(stable, check=lambda x, order: np.diff(x[order]) <= 0)
wrong_no_output = argsort(stable, check=lambda x: True)
wrong_number = argsort(check=lambda order: order.max())
wrong_neither = argsort()
""",
        "--kernel-json=r.json",
        "--kernel-dump=dumps",
    )
    assert "mismatch in `values`" in failed["wrong_top"]
    assert "assert_close(x[order]" in failed["wrong_asserts"]
    assert "mismatch in `order`: `check` failed" in failed["wrong_fails"]
    assert "mismatch in `order`: `check` is false for" in failed["wrong_array"]
    for name in ("wrong_yields", "wrong_list"):
        assert "mismatch in `order`: `check`[" in failed[name]
    assert "holds input_x, output_order" in failed["wrong_array"]
    for name in ("wrong_silent", "wrong_accepts_zeros"):
        assert "an all-zero `order` would pass every smoke case: `check`" in failed[name]
    assert "`check` has no parameter that names an output: `order`" in failed["wrong_no_output"]
    assert "must assert, or return a bool" in failed["wrong_number"]
    assert "unless the op has a `check`" in failed["wrong_neither"]
    cases = json.loads((project.path / "r.json").read_text())["cases"]
    passed = [case for case in cases if case["verdict"] == "passed"]
    assert not any(output["wrong"] for case in passed for output in case["outputs"])


def test_the_unit_tier_needs_no_reference(project, specs):
    specs(SPECS + "a = argsort(check=asserts)\nb = argsort(check=lambda order: None)")
    result = project.run("-m", "unit")
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["FAILED *b[[]rejects-zeros]*"])


def test_an_update_in_place_has_its_initial_values():
    made = problem(Op({"y": InOut(9)}, check=lambda y, initial: y == np.sort(initial["y"])))
    y = made.tensors["y"].values
    made.verify({"y": np.sort(y)}, None)
    with pytest.raises(KernelFault, match="`check` is false"):
        made.verify({"y": y}, None)


def test_a_float_is_still_compared_unless_the_check_takes_expected():
    tensors = {"x": In(4, init="serial"), "y": Out(4)}
    reversed_ = {"y": np.float32([3, 2, 1, 0])}
    with pytest.raises(KernelFault, match="to let `check` alone judge `y`"):
        problem(Op(tensors, lambda x: x, check=lambda y: y >= 0)).verify(reversed_, None)
    in_any_order = Op(tensors, lambda x: x, check=lambda y, expected: np.sort(y) == expected)
    problem(in_any_order).verify(reversed_, None)


def test_an_index_out_of_range_is_a_mismatch():
    made = problem(Op({"x": In(4), "i": Out(1, dtype="int32")}, check=lambda x, i: x[i] == x.max()))
    with pytest.raises(KernelFault, match="IndexError"):
        made.verify({"i": np.int32([4])}, None)


def test_every_output_needs_a_judge():
    made = problem(Op({"a": Out(1), "b": Out(1)}, check=lambda a: a == 1))
    with pytest.raises(SpecError, match="nothing checks the output `b`"):
        made.verify({"a": np.float32([1]), "b": np.float32([1])}, None)
