"""Specs of the struct kernels in check/outputs.hip, which `SOURCE` must name."""

STRUCT_SPECS = """
BLOCK = np.dtype([("d", np.float16), ("sum", np.int32), ("qs", np.int8, 8)], align=True)

def packed(x, n):
    top = np.abs(x).max(1)
    return {"d": top / 127, "sum": np.arange(n), "qs": np.rint(x * 127 / top[:, None])}

def pack(bug, tolerance={"blocks.qs": Tolerance(atol=1)}):
    return Kernel(
        op=Op({"x": In("n", 8), "blocks": Out("n", dtype=BLOCK)}, packed),
        source=SOURCE, entry="pack", args="x, blocks, bug", launch=Launch(1, 5),
        smoke=dict(n=5, bug=bug), tolerance=tolerance,
    )

def unpack(bug):
    tensors = {"blocks": In("n", dtype=BLOCK), "y": Out("n")}
    return Kernel(
        op=Op(tensors, lambda blocks: blocks["d"] * blocks["qs"].sum(1) / 3),
        source=SOURCE, entry="unpack", args="blocks, y, bug", launch=Launch(1, 5),
        smoke=dict(n=5, bug=bug),
    )

right_pack, right_off_by_one, right_unpack = pack(0), pack(2), unpack(0)
wrong_scale, wrong_unwritten, wrong_unpack = pack(1), pack(3), unpack(1)
wrong_exact = pack(2, None)
wrong_loose = pack(0, {"blocks": Tolerance(atol=1)})
"""
