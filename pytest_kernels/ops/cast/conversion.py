"""A cast's reference and error bound."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_kernels.check.formats import (
    FP32,
    FP64,
    Array,
    DType,
    format_of,
    is_integer,
    value_range,
)
from pytest_kernels.device.archs import Target
from pytest_kernels.ops import suite

_ROUNDINGS = {"nearest": np.rint, "zero": np.trunc}


@dataclass(frozen=True)
class Conversion:
    source: DType
    result: DType
    rounding: str
    saturate: bool

    @classmethod
    def of(
        cls, x_dtype: str, y_dtype: str, rounding: str, saturate: bool, target: Target
    ) -> Conversion:
        suite.choose(_ROUNDINGS, "rounding", rounding)
        return cls(suite.stored(x_dtype, target), suite.stored(y_dtype, target), rounding, saturate)

    def spacing(self, x: Array) -> Array:
        """The distance between the two representable results on either side of `x`."""
        return np.ones(x.shape) if is_integer(self.result) else format_of(self.result).ulp(x)

    def rounded(self, x: Array) -> Array:
        """Round `x` to the result's precision, in fp64, without limiting its range."""
        spacing = self.spacing(x)
        return np.asarray(_ROUNDINGS[self.rounding](x / spacing) * spacing)

    def apply(self, x: Array) -> Array:
        if self.result.kind == "b":
            return np.asarray(x != 0)
        if not is_integer(self.result):
            return self._to_float(x.astype(np.float64))
        low, high = value_range(self.result)
        whole = x if is_integer(x.dtype) else self.rounded(x)
        y = whole.astype(self.result)
        if self.saturate:
            # fp64 may not hold `high` exactly, but it holds `high + 1`, a power of two.
            y[whole < low], y[whole >= high + 1], y[np.isnan(whole)] = low, high, 0
        return y

    def bound(self, x: Array, expected: Array) -> Array:
        """The error allowed: zero, unless the value may be rounded twice, as it is through fp32."""
        exact, result = x.astype(np.float64), format_of(self.result)
        # The reference itself rounds twice where a 64-bit integer passes through fp64.
        slack = np.where(is_integer(x.dtype) & (np.abs(exact) > 2**53), FP64.ulp(exact), 0)
        via = FP32.round(exact) if result.bits < 32 else exact
        others = [self._to_float(via + sign * slack) for sign in (-1, 1)]
        return np.asarray(np.abs(others - expected).max(axis=0) * (result.bits < 64))

    def _to_float(self, x: Array) -> Array:
        format, y = format_of(self.result), self.rounded(x)
        if self.saturate or self.rounding == "zero":
            # Saturating conversions disagree on Inf. For 8 bits, a finite value past the range is
            # expected, because the comparison then accepts both saturation and overflow.
            infinite = np.copysign(2 * format.max, x) if format.bits == 8 else x
            return np.where(np.isinf(x), infinite, np.clip(y, -format.max, format.max))
        overflow = np.copysign(np.inf, x) if format.has_inf else np.nan
        return np.where(np.abs(y) > format.max, overflow, y)
