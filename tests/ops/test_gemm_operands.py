"""The GEMM suite's special values and packed operands, against their description in the docs."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.check_models import TARGET, cases, complete, failures, problem, working

from pytest_kernels import cdiv, ops
from pytest_kernels.check.problem import Problem
from pytest_kernels.device.archs import modelled_target
from pytest_kernels.findings import SpecError

TILE = (16, 16, 8)
SIZES = {name: st.integers(0, 40) for name in "mnk"}


def tensors(**axes):
    return {name: data.values for name, data in problem(ops.gemm, **axes).tensors.items()}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
@pytest.mark.parametrize("dtype", ["fp8", "bf8"])
def test_smoke_holds_all_256_codes(dtype, arch, sparse):
    seen = {"a": set(), "b": set()}
    for case in cases(ops.gemm, dtype=dtype, c_dtype="fp16", tile=TILE, sparse=sparse):
        # These cases are for FNUZ, which has no Inf.
        for inputs in {case.get("inputs", "random"), "inf" if dtype == "bf8" else "random"}:
            axes = complete(ops.gemm, {**case, "inputs": inputs})
            made = Problem(ops.gemm, axes, modelled_target(arch), 0).tensors
            for name, codes in seen.items():
                codes.update(made[name].values.view(np.uint8).ravel().tolist())
    assert len(seen["a"]) == 256
    every = np.arange(256, dtype=np.uint8)
    assert seen["b"] >= set(every[np.isfinite(every.view(made["b"].dtype))].tolist())


def test_zeros_have_both_signs():
    a = tensors(m=16, n=16, k=16, inputs="integers")["a"]
    assert set(np.signbit(a[a == 0])) == {False, True}


def skipping(zeros_of):
    def model(a, b):
        a, b = working(a)[:, :, None], working(b)[None]
        return np.where({"a": a, "b": b}[zeros_of] == 0, 0, a * b).sum(1)

    return model


WRONG = {
    "zeros of a skipped": skipping("a"),
    "zeros of b skipped": skipping("b"),
    "Inf in b saturates": lambda a, b: working(a) @ np.clip(working(b), -65504, 65504),
    "negative NaN is Inf": lambda a, b: (
        np.where(np.isnan(a) & np.signbit(a), -np.inf, working(a)) @ working(b)
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_mishandled_special_values_fail(name):
    assert failures(ops.gemm, WRONG[name], dtype="fp16", tile=TILE)


def test_a_sparse_kernel_may_skip_zeros_but_not_the_last_term():
    axes = {"dtype": "fp16", "tile": TILE, "sparse": True}
    assert not failures(ops.gemm, skipping("a"), **axes)
    assert failures(ops.gemm, lambda a, b: skipping("a")(a[:, :-1], b[:-1]), k=43, **axes)


@pytest.mark.parametrize("cus", [8, 104, 304])
def test_a_persistent_grid_has_fewer_blocks_than_tiles(cus):
    target = dataclasses.replace(TARGET, cus=cus)
    made = ops.gemm.cases(tier="smoke", target=target, given=(), tile=TILE, persistent=True)
    assert max(cdiv(case["m"], 16) * cdiv(case["n"], 16) for case in made) > cus


@given(**SIZES, layout=st.sampled_from(["rrr", "ccr"]))
def test_compressed_a_expands_to_a(m, n, k, layout):
    made = tensors(m=m, n=n, k=k, batch=2, layout=layout, sparse=True)
    a = made["a"].swapaxes(1, 2) if layout[0] == "c" else made["a"]
    expanded = np.zeros((2, m, k + 4), a.dtype)
    for batch, row, kept in np.ndindex(made["a_values"].shape):
        place = int(made["a_indices"][batch, row, kept // 4]) >> 2 * (kept % 4) & 3
        expanded[batch, row, kept // 2 * 4 + place] += made["a_values"][batch, row, kept]
    assert np.array_equal(expanded, np.pad(a, [(0, 0), (0, 0), (0, 4)]))
    assert np.count_nonzero(a) == 2 * m * (k // 4 * 2 + min(k % 4, 2))
    for shift in (0, 4):
        assert ((made["a_indices"] >> shift & 3) < (made["a_indices"] >> shift + 2 & 3)).all()


@given(
    **SIZES,
    layout=st.sampled_from(["rrr", "rcr"]),
    warp_tile=st.sampled_from([(16, 16, 32), (32, 32, 8), (4, 64, 4)]),
)
def test_each_lane_of_shuffled_b_holds_its_fragment(m, n, k, layout, warp_tile):
    made = tensors(m=m, n=n, k=k, batch=2, layout=layout, preshuffle=True, warp_tile=warp_tile)
    _, width, depth = warp_tile
    count = width * depth // 64
    b = made["b"].swapaxes(1, 2) if layout[1] == "c" else made["b"]
    b = np.pad(b, [(0, 0), (0, depth), (0, width)])
    batch, col, step, lane, e = np.indices((2, cdiv(n, width), cdiv(k, depth), 64, count))
    expected = b[batch, step * depth + lane // width * count + e, col * width + lane % width]
    assert np.array_equal(made["b_shuffled"].ravel(), expected.ravel())


@pytest.mark.parametrize("axes", [{}, {"warp_tile": 16}, {"warp_tile": (16, 16, 2)}])
def test_preshuffle_needs_a_warp_tile(axes):
    with pytest.raises(SpecError, match="`preshuffle` needs an axis `warp_tile`"):
        tensors(m=2, n=2, k=2, preshuffle=True, **axes)
