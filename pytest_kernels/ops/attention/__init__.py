"""o = softmax(scale · q @ kᵀ + mask) @ v, for each head of each batch."""

from __future__ import annotations

from typing import Any

from pytest_kernels.ops import strides
from pytest_kernels.ops.attention import arithmetic, inputs, layouts, sizes
from pytest_kernels.spec.op import In, Op, Out


def _input(name: str, heads: str, seq: str, init: Any) -> In:
    return In(*layouts.dims(heads, seq), init=init, pad=strides.padding(name, "head_dim"))


attention = Op(
    name="attention",
    tensors={
        "q": _input("q", "heads", "seq_q", inputs.init_q),
        "k": _input("k", "kv_heads", "seq_k", inputs.init_k),
        "v": _input("v", "kv_heads", "seq_k", inputs.init_v),
        "mask": In("seq_q", "seq_k", dtype="mask_dtype", init=inputs.init_mask),
        "o": Out(
            *layouts.dims("heads", "seq_q"), dtype="o_dtype", pad=strides.padding("o", "head_dim")
        ),
    },
    reference=arithmetic.reference,
    bound=arithmetic.bound,
    defaults={
        "dtype": "fp32",
        "o_dtype": lambda dtype: dtype,
        "mask_dtype": lambda dtype: "fp32" if dtype in ("fp8", "bf8") else dtype,
        "p_dtype": lambda dtype: "fp64" if dtype == "fp64" else "fp32",
        "layout": "bhsd",
        "batch": 1,
        "heads": 1,
        "kv_heads": lambda heads: heads,
        "seq_q": lambda seq: seq,
        "seq_k": lambda seq: seq,
        "head_dim": 64,
        **{f"ld{name}": lambda head_dim: head_dim for name in "qkvo"},
        "scale": lambda head_dim: max(head_dim, 1) ** -0.5,
        "causal": False,
        "diagonal": "top_left",
        "roundings": 0,
        "inputs": "random",
    },
    cases=sizes.cases,
    features=sizes.FEATURES,
    needs=sizes.needs,
    tiling=sizes.tiling,
    flops=arithmetic.flops,
)
