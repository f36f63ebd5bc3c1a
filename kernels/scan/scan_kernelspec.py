"""A suite with a workspace added. `args` names `exclusive`, so both kinds of scan are run."""

from dataclasses import replace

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
