"""Converting and checking the element types that users give."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.spec import dtypes


def numpy_dtype(dtype: object, target: Target | None = None) -> np.dtype[Any]:
    """The numpy dtype for a name such as "bf16". 8-bit floats need `target` for their encoding."""
    name = dtypes.canonical(dtype)
    if target is None and name in ("fp8", "bf8"):
        raise SpecError(
            f"the encoding of {name} differs between GPUs; call `numpy_dtype(dtype, target)`"
        )
    return dtypes.numpy_dtype(name, target is not None and target.fnuz)


def dtype_name(dtype: np.dtype[Any]) -> str | None:
    """The plugin's name for a dtype, or None if only `void*` and structs can accept it."""
    try:
        return dtypes.canonical(dtype)
    except SpecError:
        return None


def check_storable(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or dtype.kind in "UMm" or not dtype.isnative or not dtype.itemsize:
        raise SpecError(f"a device cannot hold an array of dtype {dtype}")
