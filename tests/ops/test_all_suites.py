"""Rules for the sizes of every suite in `ops`, including those that are added later."""

import itertools
import math

import pytest
from support.check_models import TARGET, cases, complete

from pytest_kernels import ops
from pytest_kernels.spec.call_by_name import call

SIDES = (1, 2, 3, 256)
TILINGS = [
    {},
    *({"block": block} for block in (1, 2, 16, 64, 1024, (32, 8), (1, 64))),
    *({"tile": tile} for tile in (*SIDES, *itertools.product(SIDES, repeat=2))),
    *({"tile": tile} for tile in ((8, 8, 16), *itertools.product((1, 16, 128), repeat=3))),
]
# Axes that specs often fix, and that change which sizes are needed.
VARIANTS = {
    "attention": [
        {"head_dim": 128},
        {"layout": "bshd", "kv_heads": 4},
        {"causal": True, "diagonal": "bottom_right"},
    ],
    "gemm": [{"layout": "ccc"}, {"dtype": "int8"}],
    "histogram": [{"bins": 16}, {"bins": 4096}],
}
every_suite = pytest.mark.parametrize(
    ("name", "given"),
    [(name, given) for name in ops.__all__ for given in ({}, *VARIANTS.get(name, ()))],
    ids=str,
)


def shapes(op, axes):
    """The axes of each tensor's dimensions."""
    scope = {**axes, "target": TARGET}
    return {
        name: [
            axis
            for dim in tensor.dims
            if isinstance(axis := call(dim, scope, "dim") if callable(dim) else dim, str)
        ]
        for name, tensor in op.tensors.items()
    }


def needed(op, axes):
    return set(call(op.needs, {**axes, "target": TARGET}, "needs"))


def strides(op):
    return [f"ld{tensor}" for tensor in op.tensors if f"ld{tensor}" in op.defaults]


def arguments(op):
    return [*strides(op), *({"batch", "bins", "kv_heads", "head_dim"} & op.defaults.keys())]


def missing_orders(axes, listed):
    # A size of 1 hides a wrong stride, since its only index is 0.
    return {
        (larger, smaller)
        for larger, smaller in itertools.permutations(axes, 2)
        if not any(case[larger] > case[smaller] > 1 for case in listed)
    }


@every_suite
@pytest.mark.parametrize("takes_arguments", [False, True])
def test_smoke_sizes_come_in_both_orders_without_any_feature(name, given, takes_arguments):
    op = getattr(ops, name)
    used = arguments(op) if takes_arguments else []
    # There are never more key heads than heads, and a query before the diagonal has no key.
    impossible = {("kv_heads", "heads")}
    if "kv_heads" not in (*used, *given):
        impossible.add(("heads", "kv_heads"))
    if "kv_heads" in given:
        impossible.add(("kv_heads", "head_dim"))
    if given.get("diagonal"):
        impossible.add(("seq_q", "seq_k"))
    for tiling in TILINGS:
        listed = [complete(op, case) for case in cases(op, used=used, **given, **tiling)]
        dimensions = {
            axis for case in listed for each in shapes(op, case).values() for axis in each
        }
        # A feature that every case needs cannot be declined.
        always = set.intersection(*(needed(op, case) for case in listed))
        plain = [case for case in listed if needed(op, case) <= always]
        assert not missing_orders(dimensions, plain) - impossible, tiling
        assert not missing_orders(strides(op) if used else (), plain), tiling


def last_row(op, case, stride):
    *outer, _ = shapes(op, case)[stride.removeprefix("ld")]
    return (math.prod(case[axis] for axis in outer) - 1) * case[stride]


@every_suite
@pytest.mark.parametrize("tiling", [{}, {"tile": (1, 4096)}, {"tile": (256, 8)}], ids=str)
def test_each_stride_and_batch_passes_its_limits_under_a_feature(name, given, tiling):
    op = getattr(ops, name)
    smoke, extended = (
        [complete(op, case) for case in cases(op, tier, arguments(op), **given, **tiling)]
        for tier in ("smoke", "extended")
    )
    assert not any(op.features[each].costly for case in smoke for each in needed(op, case))
    for stride in strides(op):
        far = [case for case in extended if last_row(op, case, stride) > 2**31]
        assert {last_row(op, case, stride) >> 31 for case in far} == {1, 2}
        assert all(case[stride] < 2**31 for case in far)
        assert all(needed(op, case) == {"large_offsets"} for case in far)
    if "batch" in op.defaults:
        [case] = [case for case in extended if case["batch"] > 2**16]
        assert needed(op, case) - {"masked_rows"} == {"large_batch"}


@pytest.mark.parametrize("name", ["gemm", "transpose", "softmax", "reduce"])
def test_a_kernel_that_takes_no_stride_or_batch_gets_no_costly_case(name):
    op = getattr(ops, name)
    listed = [complete(op, case) for case in cases(op, "extended")]
    assert not any(op.features[each].costly for case in listed for each in needed(op, case))


@pytest.mark.parametrize(
    ("rows", "limits"), [(1, set()), (2, set()), (3, {1}), (1000, {1, 2}), (20_000, set())]
)
def test_strides_follow_the_rows_that_a_spec_fixes(rows, limits):
    listed = [complete(ops.reduce, c) for c in cases(ops.reduce, "extended", ["ldx"], rows=rows)]
    far = [case for case in listed if "large_offsets" in needed(ops.reduce, case)]
    assert {last_row(ops.reduce, case, "ldx") >> 31 for case in far} == limits


def test_large_matrices_that_a_spec_fixes_get_no_large_batch():
    listed = cases(ops.gemm, "extended", ["batch"], m=256, n=256, k=256)
    assert max(case.get("batch", 1) for case in listed) < 100
