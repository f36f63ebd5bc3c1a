"""Element types: their names, and what they are in numpy and in C++.

Everywhere else a dtype is its canonical name, a plain string such as "fp16".
"""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from pytest_kernels.findings import SpecError, suggest

# Each dtype's numpy type and C++ type. Every build includes the header that defines `pk::` types.
_TABLE: dict[str, tuple[Any, str]] = {
    "fp64": (np.float64, "double"),
    "fp32": (np.float32, "float"),
    "fp16": (np.float16, "__half"),
    "bf16": (ml_dtypes.bfloat16, "pk::bf16"),
    "fp8": (ml_dtypes.float8_e4m3fn, "pk::fp8"),
    "bf8": (ml_dtypes.float8_e5m2, "pk::bf8"),
    "bool": (np.bool_, "bool"),
    **{
        name: (np.dtype(name).type, f"{name}_t")
        for bits in (8, 16, 32, 64)
        for name in (f"int{bits}", f"uint{bits}")
    },
}
_FNUZ: dict[str, Any] = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
_FROM_NUMPY = {np.dtype(row[0]): name for name, row in _TABLE.items()} | {
    np.dtype(scalar): name for name, scalar in _FNUZ.items()
}
_ALIASES = {
    **{dtype.name: name for dtype, name in _FROM_NUMPY.items()},
    **{name: name for name in _TABLE},
    **{f"{sign[0]}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"fp{bits}" for bits in (8, 16, 32, 64)},
    **{row[1]: name for name, row in _TABLE.items()},
    "fp8_e4m3": "fp8",
    "fp8_e5m2": "bf8",
    "single": "fp32",
    "half": "fp16",
    "e4m3": "fp8",
    "e5m2": "bf8",
    "int": "int32",
    "uint": "uint32",
    "unsigned": "uint32",
}

NAMES = tuple(_TABLE)
FLOATS = ("fp64", "fp32", "fp16", "bf16", "fp8", "bf8")


def is_name(text: str) -> bool:
    """Whether `canonical` accepts the text."""
    return text.strip().lower() in _ALIASES


def canonical(dtype: object) -> str:
    """The name of a dtype given by name, alias or numpy type, in any letter case."""
    if isinstance(dtype, str):
        name = _ALIASES.get(dtype.strip().lower())
        if name is None:
            raise SpecError(f"unknown dtype `{dtype}`{suggest(dtype, _ALIASES)}")
        return name
    if isinstance(dtype, np.dtype | type) and np.dtype(dtype) in _FROM_NUMPY:
        return _FROM_NUMPY[np.dtype(dtype)]
    if isinstance(dtype, np.dtype) and dtype.names:
        raise SpecError(
            "a structured dtype has no name and no C++ type; give it as a tensor's `dtype=`, "
            "or in an axis that is not named `dtype` or `*_dtype`"
        )
    if isinstance(dtype, list) and all(isinstance(each, tuple) for each in dtype):
        raise SpecError("a list of fields is not a dtype; write `np.dtype([…], align=True)`")
    if isinstance(dtype, tuple | set):
        raise SpecError(f"`{dtype}` is not a dtype; write several dtypes as a list")
    raise SpecError(f"`{dtype}` is not a supported dtype; choose from {', '.join(NAMES)}")


def numpy_dtype(name: str, fnuz: bool) -> np.dtype[Any]:
    """The numpy type of a dtype. `fnuz` selects the FNUZ encoding of 8-bit floats, not OCP."""
    dtype: np.dtype[Any] = np.dtype(_FNUZ[name] if fnuz and name in _FNUZ else _TABLE[name][0])
    return dtype


def ctype(name: str) -> str:
    return _TABLE[name][1]


def is_dtype_axis(axis: str) -> bool:
    return axis == "dtype" or axis.endswith("_dtype")
