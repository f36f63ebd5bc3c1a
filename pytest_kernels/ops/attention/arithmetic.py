"""Attention's reference and error bound."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array, format_of
from pytest_kernels.ops import suite
from pytest_kernels.ops.attention import inputs
from pytest_kernels.ops.attention.layouts import oriented, per_query_head, visible

# A sum of rounding errors exceeds this many times the norm of their limits about once in 10¹⁰.
_DEVIATIONS = 4


def _operands(axes: Mapping[str, Any]) -> tuple[Array, Array, Array]:
    """Scaled queries, transposed keys, and values."""
    k, v = (per_query_head(axes[name], axes) for name in "kv")
    return axes["scale"] * oriented(axes["q"], axes["layout"]), k.swapaxes(2, 3), v


def _softmax(products: Array, axes: Mapping[str, Any]) -> tuple[Array, Array]:
    """The scores and their softmax weights. A query that sees no key gets weights of zero."""
    seen = visible(axes) & (axes["mask"] != -np.inf)
    scores = np.where(seen, products + axes["mask"], -np.inf)
    terms = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    weights = terms / terms.sum(axis=-1, keepdims=True)
    return scores, np.where(seen.any(axis=-1, keepdims=True), weights, 0)


def reference(**axes: Any) -> Array:
    q, k, v = _operands(axes)
    _, weights = _softmax(q @ k, axes)
    return oriented(np.where(weights.any(axis=-1, keepdims=True), weights @ v, 0), axes["layout"])


def flops(batch: int, heads: int, head_dim: int, **axes: Any) -> int:
    """Count the operations of the two products, for only the keys that each query sees."""
    return 4 * batch * heads * head_dim * int(visible(axes).sum())


def bound(expected: Array, **axes: Any) -> Array:
    q, k, v = _operands(axes)
    v, o = np.abs(v), np.abs(oriented(expected, axes["layout"]))
    stored = suite.type_of(axes)
    working = suite.working_format(stored)
    scores, weights = _softmax(q @ k, axes)

    def through_weights(errors: Array) -> Array:
        """The output error that errors in the weights cause, in the numerator and denominator."""
        error: Array = errors @ v + errors.sum(axis=-1, keepdims=True) * o
        return error

    # exp turns an absolute error in its argument into a relative one.
    relative = np.expm1(np.minimum(_score_error(q, k, scores, axes), 30))
    # Each key may add two roundings to the sums: an addition and a rescaling.
    relative += (2 * axes["seq_k"] + 8) * working.unit
    error = through_weights(np.where(weights > 0, weights * relative + working.tiny, 0))

    rounded = format_of(suite.type_of(axes, "p_dtype"))
    if rounded.precision < working.precision:
        summed = weights @ v
        if axes["inputs"] in inputs.INDEPENDENT:
            summed = np.minimum(summed, o + _DEVIATIONS * np.sqrt(weights**2 @ v**2))
        # Matrix cores may flush a subnormal weight to zero.
        error += rounded.unit * (summed + o) + through_weights(suite.subnormals(weights, rounded))
    return oriented(error, axes["layout"])


def _score_error(q: Array, k: Array, scores: Array, axes: Mapping[str, Any]) -> Array:
    stored = suite.type_of(axes)
    magnitudes = np.abs(q) @ np.abs(k)
    top = scores.max(axis=-1, keepdims=True, initial=-np.inf)
    # A kernel that scales q first adds one rounding, and computing its factor adds two.
    roundings = suite.summation_error(axes["head_dim"], axes["inputs"] in inputs.ZERO_MEAN) + 3
    # Kernels that scale by log2(e) round at the size of the score itself, not of score − max.
    exponent = 2 * (np.abs(scores) + np.abs(top)) + np.abs(axes["mask"]) + 4
    error: Array = suite.working_format(stored).unit * (roundings * magnitudes + exponent)
    if axes["roundings"]:
        if axes["inputs"] in inputs.INDEPENDENT:
            magnitudes = np.minimum(magnitudes, _DEVIATIONS * np.sqrt(q**2 @ k**2))
        error += axes["roundings"] * format_of(stored).unit * np.maximum(magnitudes, np.abs(scores))
    return error
