"""c = epilogue(alpha · a @ b + beta · c), for a of m×k and b of k×n."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from pytest_kernels.ops import large, suite
from pytest_kernels.ops.gemm import arithmetic, epilogues, inputs, layouts, packing, sizes
from pytest_kernels.spec.op import In, Op, Out

_FEATURES = {**suite.FEATURES, "overflow": suite.OVERFLOW, **large.OFFSETS, **large.BATCH}
_usual_needs = suite.needs(_FEATURES, "m", "n", "k", "batch")


def _needs(**axes: Any) -> Iterator[str]:
    yield from _usual_needs(**axes)
    yield from large.needs(layouts.shapes(axes.get("layout", "rrr")), axes)


def _batch(batch: int) -> str | None:
    return None if batch == 1 else "batch"


def _dims(matrix: str) -> tuple[Callable[..., Any], ...]:
    return (
        _batch,
        lambda layout: layouts.stored_axes(layout, matrix)[0],
        lambda layout: layouts.stored_axes(layout, matrix)[1],
    )


def _storage(matrix: str, init: Callable[..., Any]) -> dict[str, Any]:
    return {"dtype": f"{matrix}_dtype", "init": init, "pad": layouts.PADDING[matrix]}


gemm = Op(
    name="gemm",
    tensors={
        "a": In(*_dims("a"), **_storage("a", inputs.init_a)),
        "b": In(*_dims("b"), **_storage("b", inputs.init_b)),
        "c": Out(*_dims("c"), **_storage("c", inputs.init_c)),
        # `bias` and `d` are the epilogue's operands. They are empty unless the epilogue uses them.
        "bias": In(epilogues.bias_size, dtype="c_dtype", init=inputs.init_operand),
        "d": In(epilogues.d_count, *_dims("c"), **_storage("c", inputs.init_operand)),
        "a_values": In(_batch, "m", packing.values_length, dtype="a_dtype", init=packing.a_values),
        "a_indices": In(_batch, "m", packing.indices_length, dtype="uint8", init=packing.a_indices),
        "b_shuffled": In(_batch, packing.shuffled_length, dtype="b_dtype", init=packing.b_shuffled),
    },
    reference=arithmetic.reference,
    bound=arithmetic.bound,
    defaults={
        "dtype": "fp32",
        "a_dtype": lambda dtype: dtype,
        "b_dtype": lambda dtype: dtype,
        "c_dtype": lambda dtype: dtype,
        "acc_dtype": lambda a_dtype: "fp64" if a_dtype == "fp64" else "fp32",
        "layout": "rrr",
        **{f"ld{matrix}": layouts.packed(matrix) for matrix in "abc"},
        "batch": 1,
        "alpha": 1,
        "beta": 0,
        "epilogue": "none",
        "sparse": False,
        "preshuffle": False,
        "split_k": 1,
        "reduction": "none",
        "writers": lambda split_k, reduction: split_k if reduction == "atomic" else 1,
        "inputs": "random",
    },
    cases=sizes.cases,
    features=_FEATURES,
    needs=_needs,
    tiling=sizes.tiling,
    flops=lambda m, n, k, batch: 2 * m * n * k * batch,
)
