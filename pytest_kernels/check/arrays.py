"""Converts what users' callables return into arrays, with a short error if that is impossible."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_kernels.check.formats import Array
from pytest_kernels.findings import SpecError


def numeric(value: Any, what: str) -> Array:
    """`value` as an array of real numbers. `what` names it in the error."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise SpecError(f"{what} is not an array: its rows differ in length") from None
    if np.can_cast(array.dtype, np.longdouble):
        return array
    if value is None:
        raise SpecError(f"{what} is None, not an array")
    if hasattr(value, "numpy"):
        raise SpecError(f"{what} is a {type(value).__name__}, not an array; call its `.numpy()`")
    kind = f"an array of {array.dtype}" if array.ndim else f"a {type(value).__name__}"
    raise SpecError(f"{what} is {kind}, not an array of real numbers")


def broadcast(array: Array, shape: tuple[int, ...], what: str) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise SpecError(f"{what} has shape {array.shape}, but the tensor has {shape}") from None
