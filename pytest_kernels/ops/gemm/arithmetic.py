"""A GEMM's reference and error bound."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_kernels.check.formats import FP32, Array, DType, Format, format_of, is_integer
from pytest_kernels.ops import suite
from pytest_kernels.ops.gemm import epilogues
from pytest_kernels.ops.gemm.layouts import oriented

_ZERO_MEAN = ("random", "scaled", "nan", "inf")


def reference(
    a: Array, b: Array, bias: Array, d: Array, layout: str, epilogue: str, **axes: Any
) -> Array:
    value = _scaled(oriented(a, layout, "a") @ oriented(b, layout, "b"), layout, axes)
    for step, operand in epilogues.with_operands(epilogue, bias, oriented(d, layout, "c")):
        value = step.apply(value, operand)
    return oriented(value, layout, "c")


def _scaled(product: Array, layout: str, axes: dict[str, Any]) -> Array:
    value: Array = axes["alpha"] * product
    return value + axes["beta"] * oriented(axes["c"], layout, "c") if axes["beta"] else value


def bound(
    a: Array, b: Array, bias: Array, d: Array, layout: str, epilogue: str, **axes: Any
) -> Array:
    a, b = oriented(a, layout, "a").astype(float), oriented(b, layout, "b").astype(float)
    types = {name: suite.type_of(axes, f"{name}_dtype") for name in (*"abc", "acc")}
    working = FP32 if is_integer(types["acc"]) else format_of(types["acc"])
    product, magnitudes = a @ b, np.abs(a) @ np.abs(b)
    value = _scaled(product, layout, axes)
    alpha, addend = abs(axes["alpha"]), np.abs(value - axes["alpha"] * product)
    zero_mean = axes["inputs"] in _ZERO_MEAN and "u" not in (types["a"].kind, types["b"].kind)

    error = _flushed(a, b, types)
    if not is_integer(types["acc"]):
        error += _accumulation(a, b, magnitudes, working, zero_mean)
    # A kernel may apply alpha to an operand, and may start its accumulator from beta · c.
    scaling = 0 if alpha == 1 and not axes["beta"] else 3
    carried = suite.summation_error(axes["k"], zero_mean) * addend
    error = alpha * error + working.unit * (scaling * (alpha * magnitudes + addend) + carried)

    if np.any(axes["writers"] != 1):
        partial = magnitudes
        if zero_mean:
            partial = np.minimum(partial, np.abs(product) + suite.DEVIATIONS * np.sqrt(a**2 @ b**2))
        exact = _whole(a, b) and alpha == 1 and not axes["beta"]
        output = format_of(types["c"])
        error += _partial_sums(alpha * partial + addend, axes, output, exact)

    for step, operand in epilogues.with_operands(epilogue, bias, oriented(d, layout, "c")):
        result = step.apply(value, operand)
        own = step.roundings * working.unit * np.maximum(np.abs(value), np.abs(result))
        if step.apply is np.add and operand is not None:
            # A kernel may also initialize its accumulator with this operand.
            own += suite.summation_error(axes["k"], zero_mean) * working.unit * np.abs(operand)
        value, error = result, step.slope(value, operand) * error + own
    return oriented(error, layout, "c")


def _whole(a: Array, b: Array) -> bool:
    return all(np.array_equal(each, np.rint(each)) for each in (a, b))


def _accumulation(a: Array, b: Array, magnitudes: Array, acc: Format, zero_mean: bool) -> Array:
    k = a.shape[-1]
    error = suite.summation_error(k, zero_mean) * acc.unit * magnitudes + k * acc.tiny
    # Small integers add up exactly, in any order.
    return np.where(_whole(a, b) & (magnitudes <= 2**acc.precision), 0, error)


def _flushed(a: Array, b: Array, types: dict[str, DType]) -> Any:
    """The error from matrix cores that flush subnormal operands of 16 bits or more to zero."""
    lost_a, lost_b = (
        suite.subnormals(values, format_of(dtype))
        if not is_integer(dtype) and dtype.itemsize > 1
        else np.zeros(())
        for values, dtype in ((a, types["a"]), (b, types["b"]))
    )
    return (lost_a @ np.abs(b) if lost_a.any() else 0) + (np.abs(a) @ lost_b if lost_b.any() else 0)


def _partial_sums(largest: Array, axes: dict[str, Any], output: Format, exact: bool) -> Array:
    """The error of adding several writers' partial sums, none over `largest`, in c's own type.

    Each partial sum is rounded, and so is each addition. Adding to zero is exact, and the last
    rounding is the one that every result has.
    """
    writers = np.asarray(axes["writers"])
    roundings = np.where(writers > 1, 2 * writers - 2 + bool(axes["beta"]), 0)
    error = roundings * output.ulp(largest) / 2
    return np.where(exact & (largest <= 2**output.precision), 0, error)
