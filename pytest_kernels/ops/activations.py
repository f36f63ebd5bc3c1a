"""gelu and silu: y = x · gate(x) over `n` elements, where the gate rises from 0 to 1."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_kernels.check.formats import Array, is_integer
from pytest_kernels.check.pointwise import pointwise
from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.ops import elementwise, suite
from pytest_kernels.spec.op import Feature, In, Op, Out

_FEATURES = {
    **suite.FEATURES,
    "inf": Feature(True, "inputs may hold +Inf"),
    "wide": Feature(True, "x may be any finite number, even where exp(x) or x³ overflows"),
}
# Beyond ±40, every gate is within fp64's unit roundoff of 0 or 1.
_SATURATED = 40
# The `sweep` inputs span ±8, where exp does not yet overflow in any formula for a gate.
_SWEEP = 8


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _erf_gate(x: Array) -> Array:
    return np.array([math.erfc(each) / 2 for each in (-x / math.sqrt(2)).tolist()], float)


def _tanh_gate(x: Array) -> Array:
    """Compute (1 + tanh z) / 2 as sigmoid(2z), which avoids cancellation."""
    return _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


@pointwise
def _gelu(x: Array, approximate: str) -> Array:
    gates = {"none": _erf_gate, "erf": _erf_gate, "tanh": _tanh_gate}
    return np.asarray(x * suite.choose(gates, "approximate", approximate)(x))


@pointwise
def _bound(x: Array, expected: Array, gate_error: float, dtype: str, target: Target) -> Array:
    working = suite.working_format(suite.stored(dtype, target))
    # 1 + erf and 1 + tanh cancel below 0, so the gate's error is absolute. The allowance stops
    # growing where the gate saturates, so a gate that never reaches 0 fails on very negative x.
    gate = (8 * working.unit + gate_error) * np.abs(np.maximum(x, -_SATURATED))
    bound = gate + 4 * working.unit * np.abs(expected)
    return np.where(x == 0, 0, bound + working.tiny)


def _init(inputs: str, dtype: str, target: Target, shape: tuple[int], rng: Generator) -> Array:
    if is_integer(suite.stored(dtype, target)):
        raise SpecError(f"gelu and silu need a floating-point dtype, not {dtype}")
    if inputs == "sweep":
        return rng.permutation(np.linspace(-_SWEEP, _SWEEP, shape[0]))
    x = elementwise.init(inputs, dtype, target, shape, rng)
    # -Inf is not tested, because it gives NaN or 0 depending on how the formula is written.
    return np.where(x == -np.inf, -x, x) if inputs == "inf" else x


@suite.cases
def _cases(
    tier: str, target: Target, dtype: str = "fp32", tile: Any = None, block: Any = None
) -> Iterator[suite.Case]:
    yield {"n": 4097, "inputs": "sweep"}
    yield from elementwise.cases(
        tier=tier, target=target, dtype=dtype, tile=tile, block=block, given=()
    )


def _activation(name: str, reference: Callable[..., Array], **defaults: Any) -> Op:
    return Op(
        name=name,
        tensors={"x": In("n", init=_init), "y": Out("n")},
        reference=reference,
        bound=_bound,
        defaults={**elementwise.DEFAULTS, "gate_error": 0, **defaults},
        cases=_cases,
        features=_FEATURES,
        needs=suite.needs(_FEATURES, "n"),
        tiling=elementwise.tiling,
    )


gelu = _activation("gelu", _gelu, approximate="none")
silu = _activation("silu", pointwise(lambda x: x * _sigmoid(x)))
