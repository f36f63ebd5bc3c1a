"""`cp.async`, `mbarrier`, and the libraries that are built on them."""

import numpy as np
import pytest
from support.batched import kernel_of
from support.marked_lines import assert_cites_marks
from support.variants import builddir_fixture, gpu_fixture, on  # noqa: F401

from pytest_kernels import KernelFault

pytestmark = on("nvcc sm_80")
SOURCE = "async_copies.cu"
T = np.arange(64)
X = (np.arange(256) * 37 % 257 + 1).astype("i4")
SUMS = X.reshape(4, 64).sum(axis=0)

RIGHT = {
    "own": X[T],
    "other_warp": X[T ^ 32],
    "other_lane": X[T ^ 1],
    "groups_of_each_lane": X[T] * (T % 2),
    "three_stages": SUMS[::-1],
    "stage_reused_early": SUMS[::-1],
    "early_read_discarded": X[T],
    "destination_overwritten": -1,
    "source_overwritten": X[T],
    "zero_fill": np.pad(X[128:254], (0, 130)).reshape(64, 4).sum(axis=1),
    "with_barrier": SUMS[::-1],
    "untracked_copy": X[63 - T],
    "write_after_arrival": X[63 - T],
    "miscounted": X[T],
    "thread_pipeline": SUMS,
    "block_pipeline": np.r_[[0] * 32, X.reshape(8, 32).sum(axis=0)[::-1]],
    "with_group": X[255 - T],
}
NO_WAIT, NO_BARRIER = "needs a `cp.async.wait_group`", "no barrier lies between its wait and"
WRONG = [
    ("own", 1, "missing-wait", NO_WAIT),
    ("own", 2, "missing-wait", NO_WAIT),
    ("other_warp", 1, "missing-wait", NO_WAIT),
    ("other_warp", 2, "missing-wait", NO_BARRIER),
    ("other_lane", 1, "missing-wait", NO_BARRIER),
    ("groups_of_each_lane", 1, "missing-wait", NO_WAIT),
    ("three_stages", 1, "missing-wait", r"LDS `tiles` \+ \d+ is read"),
    ("stage_reused_early", 1, "race", "no barrier"),
    ("early_read_discarded", 1, "missing-wait", NO_WAIT),
    ("destination_overwritten", 1, "missing-wait", "is written while a `cp.async` to it"),
    ("destination_overwritten", 2, "missing-wait", "is written while a `cp.async` to it"),
    ("destination_overwritten", 3, "missing-wait", "is written while a `cp.async` to it"),
    ("source_overwritten", 1, "missing-wait", "is written while a `cp.async` from it"),
    ("zero_fill", 1, "out-of-bounds", "read of 8 bytes"),
    ("zero_fill", 2, "misaligned", "alignment of 16 bytes"),
    ("zero_fill", 3, "trap", "source size"),
    ("with_barrier", 1, "missing-wait", "mbarrier"),
    ("with_barrier", 2, "race", "`tile`"),
    ("with_barrier", 3, "race", "`barrier`"),
    ("untracked_copy", 1, "missing-wait", NO_WAIT),
    ("write_after_arrival", 1, "race", "`tile`"),
    ("miscounted", 1, "hang", "spins"),
    ("miscounted", 2, "uninitialized", "`barrier`"),
    ("thread_pipeline", 1, "missing-wait", NO_WAIT),
    ("block_pipeline", 1, "race", "`tiles`"),
    ("with_group", 1, "missing-wait", NO_WAIT),
]
UNMARKED = ("zero_fill", "with_barrier", "miscounted", "thread_pipeline", "block_pipeline")


def run(gpu, name, bug):
    y = gpu.out(64, "int32")
    kernel_of(gpu, SOURCE, name).launch(gpu.inout(X), y, bug, grid=1, block=64)
    return y.numpy()


@pytest.mark.parametrize("name", RIGHT)
def test_right(gpu, name):
    assert (run(gpu, name, 0) == RIGHT[name]).all()


@pytest.mark.parametrize(
    ("name", "bug", "kind", "words"), WRONG, ids=[f"{w[0]}{w[1]}" for w in WRONG]
)
def test_wrong(gpu, name, bug, kind, words):
    with pytest.raises(KernelFault, match=words) as caught:
        run(gpu, name, bug)
    assert caught.value.kind == kind
    if name not in UNMARKED:
        assert_cites_marks(caught.value, SOURCE, name)
