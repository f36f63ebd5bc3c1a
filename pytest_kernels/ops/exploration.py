"""What `--kernel-explore` may vary in each suite.

A suite is recognised by its `cases` and by its `reference`, so an op that replaces one of them
does not inherit what was true only of the original.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_kernels import ops
from pytest_kernels.ops import strides, suite
from pytest_kernels.ops.attention import sizes as attention_sizes
from pytest_kernels.ops.gemm import layouts
from pytest_kernels.spec.op import Op

# A case's axes, with `given`, `used`, `listed` and the op's `defaults`.
Scope = Mapping[str, Any]

_COUNTS = (1, 2, 3, 5)
_HEAD_SIZES = range(8, 65, 8)


@dataclass(frozen=True)
class FreeAxes:
    # The dimensions, which may have any size and any order.
    sizes: Sequence[str]
    # The tensors that have a leading dimension.
    shapes: strides.Shapes = field(default_factory=dict)
    # Choices for the other axes, such as a batch.
    others: Sequence[suite.Case] = ({},)


def _batches(scope: Scope) -> list[suite.Case]:
    return [{"batch": count} for count in _COUNTS] if "batch" in scope["used"] else [{}]


def _vector(scope: Scope) -> FreeAxes:
    return FreeAxes(["n"])


def _rows(strided: str) -> Callable[[Scope], FreeAxes]:
    return lambda scope: FreeAxes(["rows", "cols"], dict.fromkeys(strided, ("rows", "cols")))


def _gemm(scope: Scope) -> FreeAxes:
    return FreeAxes(["m", "n", "k"], layouts.shapes(scope["layout"]), _batches(scope))


def _transpose(scope: Scope) -> FreeAxes:
    shapes = {"x": ("rows", "cols"), "y": ("cols", "rows")}
    return FreeAxes(["rows", "cols"], shapes, _batches(scope))


def _histogram(scope: Scope) -> FreeAxes:
    # With a fixed `hi`, another count would put samples within rounding error of a bin's edge.
    follows = "hi" not in scope["listed"] and callable(scope["defaults"]["hi"])
    return FreeAxes(["n", "bins"] if follows and "bins" in scope["used"] else ["n"])


def _attention(scope: Scope) -> FreeAxes:
    given, used = scope["given"], scope["used"]
    if "kv_heads" in given:
        heads = [{"heads": scope["kv_heads"] * group} for group in _COUNTS[:3]]
    elif "kv_heads" in used:
        counts = [scope["heads"]] if "heads" in given else (1, 2, 3, 4, 6)
        pairs = ((count, each) for count in counts for each in range(1, count + 1))
        heads = [{"heads": count, "kv_heads": each} for count, each in pairs if count % each == 0]
    else:
        heads = [{"heads": count} for count in _COUNTS[:3]]
    widths = [{"head_dim": size} for size in _HEAD_SIZES] if "head_dim" in used else [{}]
    others = [{"batch": b, **h, **w} for b in _COUNTS[:2] for h in heads for w in widths]
    lengths = ["seq"] if attention_sizes.has_one_length(scope) else ["seq_q", "seq_k"]
    return FreeAxes(lengths, dict.fromkeys("qkvo", ("head_dim",)), others)


# For each suite: its free axes, and the inputs that may have rows of zeros.
_SUITES: dict[Op, tuple[Callable[[Scope], FreeAxes], Sequence[str]]] = {
    **dict.fromkeys((ops.relu, ops.gelu, ops.silu, ops.cast, ops.scan), (_vector, ["x"])),
    **dict.fromkeys((ops.add, ops.mul), (_vector, ["a"])),
    **dict.fromkeys((ops.softmax, ops.layernorm, ops.rmsnorm), (_rows("xy"), ["x"])),
    ops.reduce: (_rows("x"), ["x"]),
    ops.gemm: (_gemm, ["a", "b"]),
    ops.transpose: (_transpose, ["x"]),
    ops.histogram: (_histogram, []),
    ops.attention: (_attention, ["q", "k", "v"]),
}


def free_axes(op: Op) -> Callable[[Scope], FreeAxes] | None:
    """None unless the op has the cases of a suite in `ops`."""
    return next((free for each, (free, _) in _SUITES.items() if each.cases is op.cases), None)


def zeroed_inputs(op: Op) -> list[str] | None:
    """None unless the op has the reference of a suite in `ops`."""
    for each, (_, names) in _SUITES.items():
        if each.reference is op.reference:
            return [name for name in names if op.tensors.get(name) is each.tensors[name]]
    return None
