"""Attention's hard inputs. Most control the scores through element 0 of each query and key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, DType, format_of
from pytest_kernels.check.input_patterns import PATTERNS, Shape, generate
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import rows, suite
from pytest_kernels.ops.attention.layouts import oriented, per_query_head

_MASKS = ("masked", "masked_rows")
_OWN = ("large", "spike", "ascending", "flat", "nan", "inf", *_MASKS)
# For these inputs, the products in a score have random signs.
ZERO_MEAN = ("random", "nan", *_MASKS)
# For these inputs, the rounding errors of neighbouring elements are independent.
INDEPENDENT = ("random", *_OWN)

# These score offsets overflow exp, and go below the -10⁴ that kernels often use for -Inf.
_OFFSETS = (-2e4, 200, -200, 0, 2e4)
_SHARED_KEY = 64
_SPIKE = 200
# How much the `ascending` scores rise or fall from the first key to the last.
_CLIMB = 16


def _drawn(axes: Mapping[str, Any], shape: Shape, rng: Generator) -> tuple[Array, Array]:
    """Generate a tensor, and a (batch, head, position, dimension) view through which to edit it."""
    dtype, inputs = suite.floats("attention", axes["dtype"], axes["target"]), axes["inputs"]
    suite.choose({**PATTERNS, **dict.fromkeys(_OWN)}, "inputs", inputs)
    values = generate("random" if inputs in _OWN else inputs, rng, shape, dtype).astype(np.float64)
    return values, oriented(values, axes["layout"])


def _fitted(values: Array, axes: Mapping[str, Any]) -> Array:
    reach = format_of(suite.type_of(axes)).max
    return values.clip(-reach, reach)


def init_q(k: Array, inputs: str, shape: Shape, rng: Generator, **axes: Any) -> Array:
    values, q = _drawn({**axes, "inputs": inputs}, shape, rng)
    if not (q.size and k.size):
        return values
    queries, scale = axes["seq_q"], axes["scale"] or 1
    if inputs == "large":
        q[..., 0] = np.resize(_OFFSETS, queries) / (_SHARED_KEY * scale)
    elif inputs == "spike":
        # Each query is made parallel to a different key, which a causal mask may hide.
        chosen = per_query_head(k, axes)[:, :, rows.spread(queries, axes["seq_k"])]
        q[:] = chosen * _SPIKE / (scale * np.maximum((chosen**2).sum(-1, keepdims=True), 1))
    elif inputs == "ascending":
        q[..., 0] = np.resize([1, 1, -1], queries) / scale
    elif inputs in ("flat", "inf"):
        q *= 0
    elif inputs == "nan":
        q[:, 0, -1, -1] = np.nan
    return _fitted(values, axes)


def init_k(inputs: str, shape: Shape, rng: Generator, **axes: Any) -> Array:
    values, k = _drawn({**axes, "inputs": inputs}, shape, rng)
    if not k.size:
        return values
    if inputs == "large":
        k[..., 0] = _SHARED_KEY
    elif inputs == "ascending":
        k[..., 0] = np.linspace(0, _CLIMB, axes["seq_k"])
    elif inputs == "nan":
        # The NaN is in the first key, which is never masked: a masked NaN's effect is unspecified.
        k[:, 2:3, 0, 0] = np.nan
    return values


def init_v(inputs: str, shape: Shape, rng: Generator, **axes: Any) -> Array:
    values, v = _drawn({**axes, "inputs": inputs}, shape, rng)
    if not v.size:
        return values
    if inputs == "flat":
        v[:] = rng.uniform(0.25, 1, v.shape)
    elif inputs == "nan":
        v[:, -1, 0, 0] = np.nan
    elif inputs == "inf":
        v[:, :, 0, 0], v[:, :, 0, -1] = np.inf, -np.inf
    return values


def init_mask(inputs: str, shape: Shape, rng: Generator, **axes: Any) -> Array:
    """The additive mask, which is all zeros except for the inputs that test masking."""
    if inputs not in _MASKS or 0 in shape:
        return np.zeros(shape)
    dtype: DType = suite.type_of(axes, "mask_dtype")
    if "inf" not in suite.specials(dtype):
        raise SpecError(f"`mask` is added to the scores, so its dtype must hold -Inf, not {dtype}")
    hidden = rows.masks(rng, *shape)
    if inputs == "masked_rows":
        hidden[::4] = True
    elif axes["causal"]:
        # The first key stays visible, because the causal mask might hide all the others.
        hidden[:, 0] = False
    return np.where(hidden, -np.inf, rng.standard_normal(shape))
