"""Encoding numbers as C++ types. A value that does not fit is an error and never wraps around."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.runtime.elements import dtype_name
from pytest_kernels.spec import dtypes


def as_number(value: object) -> int | float | None:
    if isinstance(value, np.generic | np.ndarray):
        return value.item() if value.ndim == 0 and dtype_name(value.dtype) else None
    return value if isinstance(value, int | float) else None


def encode_number(number: int | float, name: str, target: Target) -> bytes:
    dtype = dtypes.numpy_dtype(name, target.fnuz)
    if name in dtypes.FLOATS:
        return _encode_float(number, name, dtype)
    if isinstance(number, float):
        raise SpecError(f"got the float {number} where an integer is expected")
    signed, bits = dtype.kind == "i", 1 if name == "bool" else 8 * dtype.itemsize
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    if not low <= number <= high:
        raise SpecError(f"got {number}, which does not fit: {name} holds {low} to {high}")
    return number.to_bytes(dtype.itemsize, "little", signed=signed)


def decode_number(data: bytes, name: str, target: Target) -> int | float:
    if name in dtypes.FLOATS:
        return decode_float(data, name, target)
    number: int = np.frombuffer(data, dtypes.numpy_dtype(name, target.fnuz))[0].item()
    return number


def decode_float(data: bytes, name: str, target: Target) -> float:
    return float(np.frombuffer(data, dtypes.numpy_dtype(name, target.fnuz))[0])


def _encode_float(number: int | float, name: str, dtype: np.dtype[Any]) -> bytes:
    try:
        with np.errstate(all="ignore"):
            stored = np.array(float(number)).astype(dtype)
        result = float(stored)
        if (math.isinf(number), math.isnan(number)) == (math.isinf(result), math.isnan(result)):
            return stored.tobytes()
    except OverflowError:
        pass
    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    raise SpecError(f"got {number}, which does not fit: {name} holds at most {largest:g}")
