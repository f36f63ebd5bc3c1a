"""A suite with a workspace added. `args` names `exclusive`, so both kinds of scan are run."""

from dataclasses import replace

import numpy as np
import pytest

from pytest_kernels import Kernel, Launch, Scratch, cdiv, ops


def tiles(n, tile):
    return cdiv(n, tile[0] * tile[1])


workspace = {
    "sums": Scratch(tiles, 2, dtype="acc_dtype"),
    "status": Scratch(tiles, dtype="uint32", init="zero"),
    "tickets": Scratch(1, dtype="uint32", init="zero"),
}

scan = Kernel(
    op=replace(ops.scan, tensors={**ops.scan.tensors, **workspace}),
    source="scan.hip",
    entry="scan<{dtype}, {acc_dtype}, {tile}>",
    args=lambda x, y, n, exclusive, sums, status, tickets: (
        (x, y, n, exclusive, (sums, status, tickets))
    ),
    launch=lambda n, tile: Launch(grid=tiles(n, tile), block=tile[0]),
    smoke=[
        dict(dtype="fp16", tile=(128, 2)),
        dict(dtype="int32", acc_dtype="int32", tile=(128, 2)),
    ],
    extended=dict(tile=[(64, 1), (256, 3)]),
)


@pytest.mark.smoke
def test_look_back_passes_unfinished_tiles(gpu):
    """Which tiles have finished depends on the schedule, so this sets the progress itself."""
    total, prefix, size = 1, 2, 256
    x, y = np.ones(4 * size, "i4"), gpu.inout(np.zeros(4 * size, "i4"))
    sums = gpu.inout(np.array([[1, 1], [20, 21], [300, 0], [0, 0]], "i4"))
    status = gpu.inout(np.array([prefix, prefix, total, 0], "u4"))
    progress = sums, status, gpu.inout(np.array([3], "u4"))
    kernel = gpu.kernel("scan.hip", "scan<int32_t, int32_t, 128, 2>")
    kernel.launch(x, y, x.size, False, progress, grid=1, block=128)
    assert (y.numpy()[3 * size :] == 321 + np.arange(1, size + 1)).all()
    assert status.numpy().tolist() == [prefix, prefix, total, prefix]
    assert sums.numpy()[3].tolist() == [size, 321 + size]
