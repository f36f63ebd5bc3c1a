"""Converting and checking the element types that users give."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_kernels.device.archs import Target
from pytest_kernels.findings import SpecError
from pytest_kernels.spec import dtypes

# The integer types that a pointer may also have for each dtype. Kernels often store a type that
# C++ lacks in an integer of the same width.
STORED_AS = {
    **dict.fromkeys(("fp16", "bf16"), ("uint16", "int16")),
    **dict.fromkeys(("fp8", "bf8", "bool"), ("uint8", "int8")),
}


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


def check_elements(dtype: np.dtype[Any], wanted: str, target: Target) -> None:
    name = dtype_name(dtype)
    expected = dtypes.numpy_dtype(wanted, target.fnuz)
    if dtype != expected and wanted not in STORED_AS.get(name or "", ()):
        flavour = f" on {target.arch}" if name == wanted else ""
        raise SpecError(f"got an array of {dtype} where {expected} is expected{flavour}")


def check_storable(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or dtype.kind in "UMm" or not dtype.isnative or not dtype.itemsize:
        raise SpecError(f"a device cannot hold an array of dtype {dtype}")
