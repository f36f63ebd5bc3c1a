"""A spec for each namespace of this folder, with every variant that its source lists.

The name of this file keeps it from an ordinary run, which most of these kernels must fail.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_kernels import Kernel, Launch, Op, cdiv, ops

BLOCK, TILE = 128, 16
NARROW = "fp16 bf16 fp8 bf8"


def variants(source: str, namespace: str, dtypes: str) -> Iterator[dict[str, Any]]:
    text = Path(__file__).with_name(source).read_text()
    (listing,) = re.findall(rf"namespace {namespace} {{\nenum Variant {{(.*?)}};", text, re.DOTALL)
    for variant, own in re.findall(r"^ +(\w+),(?: +// \[(.*?)\])?", listing, re.MULTILINE):
        yield {"variant": variant, "dtype": (own or dtypes).split()}


def family(
    place: str,
    op: Op,
    args: str,
    launch: Any,
    dtypes: str = "fp32 fp16 bf16",
    types: str = "{dtype}",
    only: str = "",
    marks: Sequence[str] = (),
    **axes: Any,
) -> Kernel:
    stem, namespace = place.split(":")
    source = f"{stem}.hip"
    return Kernel(
        op=op,
        source=source,
        entry=f"{namespace}::kernel<{types}, {namespace}::{{variant}}>",
        args=args,
        launch=launch,
        marks=list(marks),
        smoke=[
            each | (axes or {"block": BLOCK})
            for each in variants(source, namespace, dtypes)
            if re.match(only, each["variant"])
        ],
    )


def indexing(
    namespace: str, op: Op, args: Any, launch: Any, but: str = "$", **others: Any
) -> tuple[Kernel, Kernel]:
    """The kernels that the smoke tier must reject, and those that also get the costly cases."""
    common = f"indexing:{namespace}", op, args, launch, "fp32"
    large = "(right|wrong_large)"
    return (
        family(*common, only=f"(?!{but})(?!{large})", **others),
        family(*common, only=f"(?!{but}){large}", marks=["large"], **others),
    )


def row_indexing(op: Op, args: Any = "x, y, rows, cols, ldx, ldy", **others: Any) -> Any:
    types = f"strided_rows::{op.name}"
    return indexing("strided_rows", op, args, by_row, types=types, tile=(1, BLOCK), **others)


def by_element(n: int) -> Launch:
    return Launch(grid=cdiv(n, BLOCK), block=BLOCK)


def by_row(rows: int) -> Launch:
    return Launch(grid=rows, block=BLOCK)


def by_tile(m: int, n: int, batch: int) -> Launch:
    return Launch(grid=(cdiv(n, TILE), cdiv(m, TILE), batch), block=(TILE, TILE))


ONE_BLOCK = Launch(grid=1, block=BLOCK)

gemm = family(
    "gemm:gemm", ops.gemm, "a, b, c, m, n, k, lda, ldb, ldc, alpha, beta", by_tile, tile=TILE
)
fused = family(
    "gemm:fused",
    ops.gemm.using(epilogue="bias_relu"),
    "a, b, bias, c, m, n, k, batch",
    by_tile,
    tile=TILE,
)
matrix_cores = family(
    "matrix_cores:matrix_cores",
    ops.gemm,
    "a, b, c, m, n, k",
    lambda m, n, target: Launch(grid=(cdiv(n, TILE), cdiv(m, TILE)), block=target.wave_size),
    dtypes="fp16 bf16",
    types="{dtype}, {c_dtype}",
    tile=TILE,
    # Nothing then hides the accumulator's error.
    c_dtype="fp32",
)
int_gemm = family(
    "integers:int_gemm",
    ops.gemm.using(c_dtype="int32", acc_dtype="int32"),
    "a, b, c, m, n, k",
    lambda m, n: by_element(m * n),
    dtypes="int8",
    tile=TILE,
)

relu = family("pointwise:relu", ops.relu, "x, y, n", by_element)
gelu = family("pointwise:gelu", ops.gelu, "x, y, n", by_element)
gelu_tanh = family("pointwise:gelu_tanh", ops.gelu.using(approximate="tanh"), "x, y, n", by_element)
silu = family("pointwise:silu", ops.silu, "x, y, n", by_element)
add = family("pointwise:add", ops.add, "a, b, c, n", by_element)
scaled_add = family("pointwise:scaled_add", ops.add, "a, b, c, n, alpha", by_element)
mul = family("pointwise:mul", ops.mul, "a, b, c, n", by_element)
int_mul = family("integers:int_mul", ops.mul, "a, b, c, n", by_element, "int32")
narrow = family("pointwise:narrow", ops.cast.using(x_dtype="fp32"), "x, y, n", by_element, NARROW)
widen = family("pointwise:widen", ops.cast.using(y_dtype="fp32"), "x, y, n", by_element, NARROW)
quantize = family(
    "integers:quantize",
    ops.cast.using(x_dtype="fp32", rounding="nearest", saturate=True),
    "x, y, n",
    by_element,
    "int8",
)
transpose = family(
    "pointwise:transpose",
    ops.transpose,
    "x, y, rows, cols, ldx, ldy, batch",
    lambda rows, cols, batch: Launch(grid=(cdiv(rows * cols, BLOCK), batch), block=BLOCK),
    tile=TILE,
)
histogram = family(
    "integers:histogram", ops.histogram, "x, y, n, bins, lo, hi", ONE_BLOCK, "int32 fp32"
)

row_sum = family("reductions:sum", ops.reduce, "x, y, cols", by_row)
int_sum = family(
    "integers:int_sum",
    ops.reduce.using(y_dtype="int64", acc_dtype="int64"),
    "x, y, cols",
    by_row,
    "int32",
)
maximum = family("reductions:maximum", ops.reduce.using(reduction="max"), "x, y, cols", by_row)
argmax = family(
    "reductions:argmax",
    ops.reduce.using(reduction="argmax"),
    "x, y, cols",
    by_row,
    types="{dtype}, {y_dtype}",
)
scan = family("reductions:scan", ops.scan, "x, y, n, exclusive", ONE_BLOCK)
softmax = family("rows:softmax", ops.softmax, "x, y, cols", by_row)
layernorm = family("rows:layernorm", ops.layernorm, "x, weight, bias, y, cols, ldx, eps", by_row)
rmsnorm = family("rows:rmsnorm", ops.rmsnorm, "x, weight, y, cols, eps", by_row)
attention = family(
    "attention:attention",
    ops.attention,
    "q, k, v, mask, o, heads, kv_heads, seq_q, seq_k, scale, causal",
    lambda batch, heads, seq_q, head_dim: Launch(grid=(seq_q, heads, batch), block=head_dim),
    tile=TILE,
    head_dim=32,
)

gemm_order, gemm_large = indexing(
    "strided_gemm",
    ops.gemm,
    "a, b, c, m, n, k, lda, ldb, ldc, batch",
    lambda m, n, batch: Launch(grid=(batch, cdiv(n, 8), cdiv(m, 8)), block=(8, 8)),
    tile=(8, 8, 16),
)
transpose_order, transpose_large = indexing(
    "strided_transpose",
    ops.transpose,
    "x, y, rows, cols, ldx, ldy, batch",
    lambda rows, cols, batch: Launch(grid=(batch, cdiv(rows * cols, 64)), block=64),
    tile=TILE,
)
# A reduction's output has no stride.
sum_order, sum_large = row_indexing(
    ops.reduce, "x, y, rows, cols, ldx, ldx", but="wrong_smaller_stride|wrong_large_unsigned_y"
)
softmax_order, softmax_large = row_indexing(ops.softmax)
layernorm_order, layernorm_large = row_indexing(ops.layernorm)
rmsnorm_order, rmsnorm_large = row_indexing(ops.rmsnorm)
attention_order, attention_large = indexing(
    "strided_attention",
    ops.attention,
    "q, k, v, o, heads, seq_q, seq_k, ldq, ldk, ldv, ldo",
    lambda batch, heads, seq_q, head_dim: Launch(grid=(batch, heads, seq_q), block=head_dim),
    tile=4,
    head_dim=16,
)
