"""Checks a launch's grid, block and LDS against the limits that all back ends share."""

from __future__ import annotations

import math
import operator

from pytest_kernels.device.archs import Target, launch_limits
from pytest_kernels.device.instance import Resources
from pytest_kernels.device.launch import Dim3

_MAX_BLOCK = 1024


def violation(resources: Resources, grid: Dim3, block: Dim3, shared: int, target: Target) -> str:
    """Why a GPU would refuse a launch, or an empty string if it would not."""
    threads = math.prod(block)
    if min(grid) < 0:
        return f"the grid {grid} has a negative dimension"
    if min(grid) == 0:
        return f"the grid {grid} has no blocks"
    if min(block) < 1:
        return f"the block {block} has no threads"
    if threads > _MAX_BLOCK:
        return f"the block {block} has {threads} threads, and {target.arch} allows {_MAX_BLOCK}"
    if threads > resources.max_block:
        bound = f"its metadata or `__launch_bounds__` allow {resources.max_block}"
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
