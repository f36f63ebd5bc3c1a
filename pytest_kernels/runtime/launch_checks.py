"""Checking a launch's grid, block and LDS against the limits that all back ends share."""

from __future__ import annotations

import math
import operator
from typing import Any

from pytest_kernels.device.archs import Target, launch_limits
from pytest_kernels.device.instance import Instance
from pytest_kernels.device.launch import Dim3
from pytest_kernels.findings import KernelFault, SpecError

_MAX_BLOCK = 1024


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
    if reason := _violation(instance, grid, block, shared, target):
        raise KernelFault("bad-launch", f"bad-launch of `{instance.request.entry}`: {reason}")


def _violation(instance: Instance, grid: Dim3, block: Dim3, shared: int, target: Target) -> str:
    threads, resources = math.prod(block), instance.resources
    if min(grid) < 0:
        return f"the grid {grid} has a negative dimension"
    if min(block) < 1:
        return f"the block {block} has no threads"
    if threads > _MAX_BLOCK:
        return f"the block {block} has {threads} threads, and {target.arch} allows {_MAX_BLOCK}"
    if threads > resources.max_block:
        bound = f"its `__launch_bounds__` allow {resources.max_block}"
        return f"the block {block} has {threads} threads, and {bound}"
    limits = launch_limits(target.arch)
    if limits.threads and max(map(operator.mul, grid, block)) > limits.threads:
        return f"the grid {grid} of blocks {block} has 2³² or more threads in one dimension"
    for what, sizes, most in (("grid", grid, limits.grid), ("block", block, limits.block)):
        for axis, size, limit in zip("xyz", sizes, most, strict=True):
            if size > limit:
                return f"the {what} {sizes} has {size} in {axis}, and {target.arch} allows {limit}"
    if shared < 0:
        return f"`shared` is {shared}, but a size in bytes cannot be negative"
    if resources.lds_bytes + shared > target.lds_bytes:
        return (
            f"it needs {resources.lds_bytes + shared} bytes of LDS ({resources.lds_bytes} static,"
            f" {shared} dynamic), and {target.arch} has {target.lds_bytes}"
        )
    return ""
