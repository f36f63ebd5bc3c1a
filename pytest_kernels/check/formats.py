"""The spacing, range and rounding of floating-point formats, all computed in fp64."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from pytest_kernels.spec.dtypes import numpy_dtype

Array = NDArray[Any]
DType = np.dtype[Any]


@dataclass(frozen=True)
class Format:
    bits: int
    precision: int  # bits of the significand, the implicit one included
    tiny: float  # the smallest normal number
    max: float
    has_inf: bool

    @property
    def unit(self) -> float:
        """The unit roundoff: the largest relative error of one rounding."""
        return 2.0**-self.precision

    def ulp(self, values: Any) -> Array:
        """The spacing of this format's numbers at each of `values`."""
        _, exponent = np.frexp(np.minimum(np.maximum(np.abs(values), self.tiny), self.max))
        spacing: Array = np.ldexp(1.0, exponent - self.precision)
        return spacing

    def round(self, values: Array) -> Array:
        """Round to nearest even. A value that overflows comes out larger than `max`, not Inf."""
        if self.bits == 64:
            return values
        spacing = self.ulp(values)
        rounded: Array = np.rint(values / spacing) * spacing
        return rounded


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


@functools.cache
def format_of(dtype: DType) -> Format:
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    has_inf = bool(np.isinf(np.array(np.inf).astype(dtype)))
    return Format(info.bits, info.nmant + 1, float(info.smallest_normal), float(info.max), has_inf)


def named_format(name: str, fnuz: bool = False) -> Format:
    return format_of(numpy_dtype(name, fnuz))


FP32 = named_format("fp32")
FP64 = named_format("fp64")


def value_range(dtype: DType) -> tuple[Any, Any]:
    """The lowest and highest finite values."""
    if dtype.kind == "b":
        return 0, 1
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -format_of(dtype).max, format_of(dtype).max
