"""`tile` is (queries, keys). The suite varies what `args` names: `kv_heads`, `scale`, `causal`."""

from pytest_kernels import Kernel, Launch, cdiv, ops

instance = dict(dtype="fp16", head_dim=32, tile=(32, 16))
# The suite has empty sizes only in its extended tier, and this kernel has a branch for them.
no_keys = dict(batch=1, heads=1, kv_heads=1, seq_q=3, seq_k=0, inputs="random")

attention = Kernel(
    op=ops.attention,
    source="attention.hip",
    entry="attention<{dtype}, {head_dim}, {tile}>",
    args="q, k, v, o, heads, kv_heads, seq_q, seq_k, scale, causal",
    launch=lambda batch, heads, seq_q, tile: Launch(
        grid=batch * heads * cdiv(seq_q, tile[0]), block=4 * tile[0]
    ),
    # A batch of 65,543 takes seconds to emulate, and its indexing is the same in every instance.
    where=lambda batch, dtype: batch < 2**16 or dtype == "fp16",
    smoke=[instance, {**instance, **no_keys}],
    extended=[dict(dtype=["fp32", "fp16"]), dict(dtype="bf16", head_dim=64, tile=(16, 32))],
)
