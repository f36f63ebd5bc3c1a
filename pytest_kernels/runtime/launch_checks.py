"""Reading and checking the grid, block and LDS that a test gives a launch."""

from __future__ import annotations

import operator
from typing import Any

from pytest_kernels.device.archs import Target
from pytest_kernels.device.instance import Instance
from pytest_kernels.device.launch import Dim3
from pytest_kernels.device.limits import violation
from pytest_kernels.findings import KernelFault, SpecError


def dim3(value: Any, keyword: str) -> Dim3:
    parts = list(value) if getattr(value, "ndim", isinstance(value, tuple | list)) else [value]
    if not 1 <= len(parts) <= 3:
        raise SpecError(f"`{keyword}` must have 1 to 3 dimensions, not {len(parts)}")
    x, y, z = (integer(part, keyword) for part in [*parts, 1, 1][:3])
    return x, y, z


def integer(value: Any, keyword: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        hint = "; `cdiv(n, block)` divides and rounds up" if isinstance(value, float) else ""
        raise SpecError(f"`{keyword}` takes integers, not {value!r}{hint}") from None


def check_launch(instance: Instance, grid: Dim3, block: Dim3, shared: int, target: Target) -> None:
    if reason := violation(instance.resources, grid, block, shared, target):
        raise KernelFault("bad-launch", f"bad-launch of `{instance.request.entry}`: {reason}")
