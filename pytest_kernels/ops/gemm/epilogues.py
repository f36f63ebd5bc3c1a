"""The elementwise steps that may follow a GEMM. `epilogue="bias_relu"` names two, in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.ops import suite


@dataclass(frozen=True)
class EpilogueStep:
    """One step. `apply` and `slope` receive the value so far and the step's operand, if any."""

    apply: Callable[[Array, Any], Array]
    # The largest factor by which the step can magnify an error in its input.
    slope: Callable[[Array, Any], Any] = lambda value, operand: 1
    # The step's own error, in roundings of the larger of its input and its result.
    roundings: int = 1
    operand: str | None = None


def _gelu(value: Array, _: None) -> Array:
    result: Array = value / 2 * np.vectorize(math.erfc, otypes=[float])(-value / math.sqrt(2))
    return result


def _gelu_tanh(value: Array, _: None) -> Array:
    result: Array = (
        value / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (value + 0.044715 * value**3)))
    )
    return result


_STEPS = {
    "bias": EpilogueStep(np.add, operand="bias"),
    "add": EpilogueStep(np.add, operand="d"),
    "mul": EpilogueStep(np.multiply, slope=lambda value, operand: np.abs(operand), operand="d"),
    "relu": EpilogueStep(lambda value, _: np.maximum(value, 0), roundings=0),
    "gelu": EpilogueStep(_gelu, slope=lambda value, _: 1.13, roundings=16),
    "fastgelu": EpilogueStep(_gelu_tanh, slope=lambda value, _: 1.13, roundings=16),
    "silu": EpilogueStep(lambda value, _: value / (1 + np.exp(-value)), lambda value, _: 1.1, 16),
}


def steps(epilogue: str) -> list[EpilogueStep]:
    names = str(epilogue).lower().split("_")
    return [] if names == ["none"] else [suite.choose(_STEPS, "epilogue", name) for name in names]


def bias_size(epilogue: str) -> str | int:
    return "n" if any(step.operand == "bias" for step in steps(epilogue)) else 0


def d_count(epilogue: str) -> int:
    return sum(step.operand == "d" for step in steps(epilogue))


def with_operands(epilogue: str, bias: Array, d: Array) -> list[tuple[EpilogueStep, Array | None]]:
    """Pair each step with its operand. Each step that needs a D tensor gets the next one."""
    tensors = iter(d)
    return [
        (step, next(tensors) if step.operand == "d" else bias if step.operand else None)
        for step in steps(epilogue)
    ]
