"""The further inputs that show one lost term of a long sum."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.check_models import SEEDS, failures, in_order, problem, working

from pytest_kernels.spec.op import In, Op, Out


def rows(reference, *dims, **keywords):
    return Op({"x": In(4, "n", **keywords), "y": Out(*dims)}, reference)


def total(terms, lost):
    return in_order(np.delete(terms, lost, axis=-1))


def softmax(x, lost=()):
    terms = np.exp(x - x.max(axis=1, keepdims=True))
    return terms / total(terms, list(lost))[:, None]


def group_norm(x, lost=()):
    groups = x.reshape(8, -1)
    lost = [each % groups.shape[1] for each in lost]
    return (groups / np.sqrt(total(groups**2, lost) / 2048)[:, None]).reshape(x.shape)


SUMS = {
    "squares": (lambda x, lost=(): total(x * x, list(lost)), [4], None),
    "positive": (lambda x, lost=(): total(x, list(lost)), [4], "positive"),
    "own values": (
        lambda x, lost=(): total(x, list(lost)),
        [4],
        lambda rng, shape: rng.random(shape),
    ),
    "signed": (lambda x, lost=(): total(x, list(lost)), [4], None),
    "whole norm": (lambda x, lost=(): np.sqrt(total((x * x).ravel(), list(lost))), [1], None),
    "softmax": (softmax, [4, "n"], None),
    "groups": (group_norm, [4, "n"], None),
}


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", SUMS)
def test_a_lost_term_fails(name, dtype):
    function, dims, init = SUMS[name]
    op, axes = rows(function, *dims, init=init), {"dtype": dtype, "n": 4096}
    assert not failures(op, lambda x: function(working(x)), SEEDS, **axes)
    for lost in (0, 2048, -1):
        found = failures(op, lambda x, at: function(working(x), [at]), SEEDS, at=lost, **axes)
        assert len(found) == len(SEEDS), lost


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
def test_a_lost_term_fails_under_a_logarithm(dtype):
    op, axes = rows(lambda x: np.log(np.exp(x).sum(axis=1)), 4), {"dtype": dtype, "n": 4096}
    assert not failures(op, lambda x: np.log(total(np.exp(working(x)), [])), **axes)
    assert failures(op, lambda x: np.log(total(np.exp(working(x)), [-1])), **axes)


def test_every_term_counts_in_some_probe():
    made = problem(rows(lambda x: (x * x).sum(axis=1), 4), dtype="fp16", n=2000)
    assert np.any([each.tensors["x"].values for each in made.probes(None)], axis=(0, 1)).all()


def test_an_input_that_depends_on_a_probed_one_follows_it():
    tensors = {"x": In("n"), "top": In(1, init=lambda x: x.max()), "y": Out(1)}
    made = problem(Op(tensors, lambda x, top: (x * x).sum() / top), dtype="fp16", n=1000)
    tensors = next(made.probes(None)).tensors
    assert tensors["top"].values == tensors["x"].values.max()


UNPROBED = {
    "elementwise": rows(lambda x: x * x, 4, "n"),
    "maximum": rows(lambda x: x.max(axis=1), 4),
    "short sum": rows(lambda x: x.sum(axis=0), "n"),
    "chosen pattern": rows(lambda x: x.sum(axis=1), 4, init="serial"),
    "sorted": rows(lambda x: x.sum(axis=1), 4, init=lambda rng, shape: np.sort(rng.random(shape))),
    "probabilities": rows(
        lambda x: x.sum(axis=1), 4, init=lambda rng, n: rng.dirichlet([1] * n, 4)
    ),
}


@pytest.mark.parametrize("name", UNPROBED)
def test_other_ops_are_not_probed(name):
    assert not list(problem(UNPROBED[name], dtype="fp16", n=1000).probes(None))


def test_a_probe_is_reported_and_dumped_but_not_measured(project):
    project.write(
        "sum.hip",
        """
        #include <hip/hip_fp16.h>
        #include <hip/hip_runtime.h>
        __global__ void squares(const float* x, __half* y, int n) {
          float sum = 0;
          for (int i = 0; i < n; ++i) sum += x[i] * x[i];
          *y = __float2half(sum);
        }
        """,
    )
    project.write(
        "sum_kernelspec.py",
        """
        from pytest_kernels import In, Kernel, Launch, Op, Out, Tolerance

        def spec(**more):
            op = Op({"x": In("n"), "y": Out(1, dtype="fp16")}, lambda x: (x * x).sum())
            return Kernel(
                op=op, source="sum.hip", entry="squares", launch=Launch(1, 1),
                args=lambda x, y, n, lost: (x, y, n - lost),
                smoke=dict(n=8192, lost=[0, 1]), **more,
            )

        probed, stated = spec(), spec(tolerance=Tolerance(ulps=4))
        """,
    )
    result = project.run("-m", "smoke", "--kernel-dump=dumps", "--kernel-json=report.json")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(
        [
            "*_ probed?n8192-lost1? _*",
            "  the case's own inputs pass, but here only 64 of each sum's 8192 terms in `x` count",
            "  the kernel probably loses or repeats a term",
        ]
    )
    result.stdout.no_fnmatch_line("*would pass*")
    [dump] = Path("dumps").iterdir()
    with np.load(dump) as arrays:
        assert np.count_nonzero(arrays["input_x"]) <= 64
    passed = [
        each
        for each in json.loads(Path("report.json").read_text())["cases"]
        if "lost0" in each["nodeid"]
    ]
    assert passed[0]["measurements"] == passed[1]["measurements"]
    assert len(passed[0]["outputs"]) == 1
