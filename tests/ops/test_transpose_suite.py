import numpy as np
import pytest
from support.check_models import SEEDS, cases, failures, problem, rounded

from pytest_kernels import ops
from pytest_kernels.findings import SpecError
from pytest_kernels.spec.dtypes import NAMES

TILE = (16, 32)


@pytest.mark.parametrize("dtype", NAMES)
def test_right_kernel_passes(dtype):
    assert not failures(ops.transpose, lambda x: x.swapaxes(-1, -2), used=["batch"], dtype=dtype)


def only(x, rows, cols):
    y = np.zeros_like(x.T)
    y[:cols, :rows] = x[:rows, :cols].T
    return y


def fast_path_swaps_sizes(x, rows, cols):
    whole = rows % TILE[0] == cols % TILE[1] == 0 and x.size > TILE[0] * TILE[1]
    return x.reshape(cols, rows).T.reshape(cols, rows) if whole else x.T


WRONG = {
    "copies": ("int8", lambda x: x),
    "whole tiles only": ("fp32", lambda x, rows, cols: only(x, rows & -16, cols)),
    "grid from rows alone": ("fp32", lambda x, rows: only(x, rows, -(-rows // 32) * 32)),
    "grid from cols alone": ("fp32", lambda x, cols: only(x, -(-cols // 16) * 16, cols)),
    "fast path swaps sizes": ("fp16", fast_path_swaps_sizes),
    "16-bit index": ("fp32", lambda x: x.flat[np.arange(x.size) % 2**16].reshape(x.shape).T),
    "fp64 in a float tile": ("fp64", lambda x: rounded(x.T, "fp32")),
    "int32 in a float tile": ("int32", lambda x: x.T.astype(np.float32)),
    "flushes": ("fp32", lambda x: np.where(abs(x) < 2**-126, 0, x).T),
    "multiplies by the identity": ("fp32", lambda x: x.T + 0 * x.T[:, :1]),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_kernel_fails(name):
    dtype, model = WRONG[name]
    for seed in SEEDS:
        assert failures(ops.transpose, model, [seed], dtype=dtype, tile=TILE)


@pytest.mark.parametrize("given", [{}, {"rows": 500, "cols": 7}])
def test_strides_are_padded_where_the_kernel_takes_them(given):
    assert not any("ldx" in case for case in cases(ops.transpose, **given))
    case = next(c for c in cases(ops.transpose, used=["ldx", "ldy"], **given) if "ldx" in c)
    assert [data.pad for data in problem(ops.transpose, **case).tensors.values()] == [16, 48]


def test_short_stride_is_a_mistake():
    with pytest.raises(SpecError, match="`ldy` is 4, but a row of `y` holds 5"):
        problem(ops.transpose, rows=5, cols=3, ldy=4)
