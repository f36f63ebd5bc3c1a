"""How attention's tensors lie in memory, and which keys a query sees."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import strides, suite
from pytest_kernels.spec.op import Dim


def _heads_first(layout: str) -> bool:
    return suite.choose({"bhsd": True, "bshd": False}, "layout", layout)


def dims(heads: str, seq: str) -> tuple[Dim, ...]:
    return (
        "batch",
        lambda layout: heads if _heads_first(layout) else seq,
        lambda layout: seq if _heads_first(layout) else heads,
        "head_dim",
    )


def shapes(layout: str, seq_q: str, seq_k: str, kv_heads: str) -> strides.Shapes:
    """The axes of q, k, v and o, given those that hold the lengths and the number of key heads."""
    order = 1 if _heads_first(layout) else -1
    queries = "batch", *("heads", seq_q)[::order], "head_dim"
    keys = "batch", *(kv_heads, seq_k)[::order], "head_dim"
    return {"q": queries, "k": keys, "v": keys, "o": queries}


def oriented(values: Array, layout: str) -> Array:
    """Convert a tensor from the stored order to (batch, head, position, dimension), or back."""
    return values if _heads_first(layout) else values.swapaxes(1, 2)


def per_query_head(values: Array, axes: Mapping[str, Any]) -> Array:
    """Orient stored keys or values, and repeat each head for the query heads that share it."""
    heads, kv_heads = axes["heads"], axes["kv_heads"]
    group = heads // max(kv_heads, 1)
    if group * kv_heads != heads:
        raise SpecError(f"`heads` is {heads}, which is not a multiple of `kv_heads`, {kv_heads}")
    return oriented(values, axes["layout"]).repeat(group, axis=1)


def lead(axes: Mapping[str, Any]) -> int:
    """The diagonal's offset: query i sees the keys up to index i + lead."""
    leads = {"top_left": 0, "bottom_right": axes["seq_k"] - axes["seq_q"]}
    diagonal = suite.choose(leads, "diagonal", axes["diagonal"])
    return int(diagonal if axes["causal"] else axes["seq_k"])


def visible(axes: Mapping[str, Any]) -> Array:
    return np.tri(axes["seq_q"], axes["seq_k"], lead(axes), dtype=bool)
