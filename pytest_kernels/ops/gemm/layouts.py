"""How a GEMM's matrices lie in memory. A column-major one is stored as its transpose."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from pytest_kernels.check.formats import Array
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import strides

_AXES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n")}
_LAYOUTS = frozenset(map("".join, itertools.product("rc", repeat=3)))


def _is_column_major(layout: str, matrix: str) -> bool:
    if not isinstance(layout, str) or layout.lower() not in _LAYOUTS:
        raise SpecError(
            f"`layout` must have `r` or `c` for each of a, b and c, as in rcr, not {layout!r}"
        )
    return layout.lower()["abc".index(matrix)] == "c"


def stored_axes(layout: str, matrix: str) -> tuple[str, str]:
    rows, cols = _AXES[matrix]
    return (cols, rows) if _is_column_major(layout, matrix) else (rows, cols)


def shapes(layout: str) -> strides.Shapes:
    return {matrix: ("batch", *stored_axes(layout, matrix)) for matrix in "abc"}


def oriented(values: Array, layout: str, matrix: str) -> Array:
    """Convert a matrix from the stored order to the mathematical one, or back."""
    return values.swapaxes(-1, -2) if _is_column_major(layout, matrix) else values


def row_length(axes: Mapping[str, Any], matrix: str) -> Any:
    return axes[stored_axes(axes.get("layout", "rrr"), matrix)[1]]


def packed(matrix: str) -> Callable[..., int]:
    """Make the default of a leading dimension: the length of a stored row, with no padding."""
    return lambda layout, m, n, k: row_length({"layout": layout, "m": m, "n": n, "k": k}, matrix)


def _gap(matrix: str, **axes: Any) -> int:
    return strides.gap(matrix, row_length(axes, matrix), axes)


# Each names its axes, because one with `**axes` also gets a generator, which is slow to make.
PADDING: dict[str, Callable[..., int]] = {
    "a": lambda layout, m, k, lda: _gap("a", layout=layout, m=m, k=k, lda=lda),
    "b": lambda layout, k, n, ldb: _gap("b", layout=layout, k=k, n=n, ldb=ldb),
    "c": lambda layout, m, n, ldc: _gap("c", layout=layout, m=m, n=n, ldc=ldc),
}
