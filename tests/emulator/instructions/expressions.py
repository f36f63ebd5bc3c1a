"""Checks a table of C++ expressions against numpy. The whole table is one kernel."""

import hashlib
import itertools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from pytest_kernels import KernelFault, NotEmulated

COUNT = 1500
BLOCK = 96
TYPES = {
    **{f"{s}{bits}": np.dtype(f"{s}{bits // 8}") for s in "iuf" for bits in (16, 32, 64)},
    "i8": np.dtype("i1"),
    "u8": np.dtype("u1"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
_SOURCE = """#include "expressions.h"
__global__ void evaluate(int row, const void* a, const void* b, const void* c, void* out, int n) {{
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  switch (row) {{
{}
  }}
}}
"""


@dataclass(frozen=True)
class Row:
    """`code` and `reference` compute from a, b and c, all of `type`."""

    type: str
    code: str
    reference: Callable
    result: str = ""  # by default `type`
    ulps: float = 0
    atol: float = 0
    domain: Callable | None = None  # which inputs the result is defined for
    needs_recent: bool = False


def is_float(dtype):
    return dtype.kind not in "iu"


def _edges(dtype):
    if not is_float(dtype):
        info = np.iinfo(dtype)
        middle = 1 << info.bits // 2
        values = [0, 1, 2, 7, -1, -2, info.bits - 1, info.bits, middle - 1, middle]
        values += [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1]
        return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    values = [0, 0.5, 1, 1.5, 2.5, np.pi, info.max, info.tiny, info.smallest_subnormal, np.inf]
    return np.array([*values, *(-value for value in values), np.nan], dtype)


def operands(dtype, seed=0):
    """Every pair of edge values, then any bits, then values of everyday sizes."""
    rng, edges = np.random.default_rng(seed), _edges(dtype)
    pairs = np.array(list(itertools.product(edges, repeat=2)), dtype).T
    columns = []
    for first in (*pairs, rng.choice(edges, pairs.shape[1])):
        bits = np.frombuffer(rng.bytes(400 * dtype.itemsize), dtype).copy()
        count = COUNT - len(first) - len(bits)
        if is_float(dtype):
            bits[bits != bits] = np.nan  # libraries differ over signalling NaNs
            everyday = rng.normal(size=count) * 2.0 ** rng.integers(-3, 7, count)
        else:
            everyday = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)
        columns.append(np.concatenate([first, bits, everyday.astype(dtype)]))
    return columns


def _differs(row, got, exact):
    expected = exact.astype(got.dtype)
    if not is_float(got.dtype):
        return got != expected
    bits = f"u{got.itemsize}"
    same = (got.view(bits) == expected.view(bits)) | ((got != got) & (expected != expected))
    if not (row.ulps or row.atol):
        return ~same
    below_max = np.minimum(abs(expected), np.finfo(got.dtype).max / 2)
    allowed = row.ulps * np.spacing(below_max).astype(np.longdouble) + row.atol
    return ~(same | (abs(got.astype(np.longdouble) - exact) <= allowed))


def _fault(gpu, kernel, number, row):
    inputs = operands(TYPES[row.type])
    if row.domain:
        inputs = [column[row.domain(*inputs)] for column in inputs]
    count = len(inputs[0])
    assert count > 50, row
    out = gpu.out(count, TYPES[row.result or row.type])
    try:
        kernel.launch(number, *inputs, out, count, grid=-(-count // BLOCK), block=BLOCK)
        got = out.numpy()
    except (KernelFault, NotEmulated) as error:
        return str(error).splitlines()[0]
    exact = np.asarray(row.reference(*inputs))
    if len(wrong := np.flatnonzero(_differs(row, got, exact))):
        a, b, c, value, right = (column[wrong[0]] for column in (*inputs, got, exact))
        return f"{len(wrong)} wrong; ({a!s}, {b!s}, {c!s}) gave {value!s}, not {right!s}"
    return None


def write_source(builddir, text, suffix=".hip"):
    # With a flag that names this folder, the sources could not share a precompiled header.
    text = re.sub(r'(?<=#include ")(?=\w)', lambda _: f"{Path(__file__).parent}/", text)
    path = builddir / "sources" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        aside = path.with_suffix(f".{os.getpid()}")
        aside.write_text(text)
        aside.replace(path)
    return path


def check_table(gpu, builddir, variant, rows):
    rows = [row for row in rows if variant.startswith("recent") or not row.needs_recent]
    cases = "\n".join(
        f"    ROW({number}, {row.type}, {row.result or row.type}, {row.code})"
        for number, row in enumerate(rows)
    )
    source = write_source(builddir, _SOURCE.format(cases))
    kernel = gpu.kernel(source, "evaluate")
    with np.errstate(all="ignore"):
        faults = [(row, _fault(gpu, kernel, number, row)) for number, row in enumerate(rows)]
    lines = [f"{row.type} {row.code}: {fault}" for row, fault in faults if fault]
    assert not lines, "\n".join(lines)
