"""What a case's axes say about its size, and about the tiles that its kernel works in."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_kernels.ops.suite import extents
from pytest_kernels.runtime.cases.runner import Runner
from pytest_kernels.runtime.launch_checks import dim3
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.definition import names_in
from pytest_kernels.spec.op import Op
from pytest_kernels.spec.space import Case, Space

_LARGEST_TILE = 1 << 14
# The tile that is assumed if nothing shows one, and for an axis that has a block for each index.
_USUAL_TILE, _SHORT_TILE = 64, 4


def with_sources(op: Op, axes: Iterable[str], own: Collection[str] = ()) -> set[str]:
    """The axes, and those from which the op derives the ones that are not in `own`."""
    found = set(axes)
    while more := names_in(op.defaults.get(a) for a in found if a not in own) - found:
        found |= more
    return found


def dimensions(op: Op, case: Case) -> Iterator[list[str | int]]:
    """Each tensor's dims, as an axis or a number. Those that need other tensors are left out."""
    scope = {**case.axes, "target": case.target}
    for tensor in op.tensors.values():
        dims: list[Any] = []
        for dim in tensor.dims:
            with contextlib.suppress(Exception):
                dims.append(call(dim, scope, "dims") if callable(dim) else dim)
        yield [dim for dim in dims if type(scope.get(dim) if isinstance(dim, str) else dim) is int]


def size_axes(op: Op, case: Case) -> set[str]:
    """The integer axes that the tensors' shapes depend on."""
    named = {dim for dims in dimensions(op, case) for dim in dims if isinstance(dim, str)}
    named |= names_in(dim for tensor in op.tensors.values() for dim in tensor.dims)
    return {a for a in with_sources(op, named, case.listed) if type(case.axes.get(a)) is int}


def work(op: Op, case: Case) -> int:
    """Estimates a case's cost: the product of all its dimensions, or its largest tensor."""
    shapes = list(dimensions(op, case))
    named = {dim for dims in shapes for dim in dims if isinstance(dim, str)}
    return max(
        math.prod(case.axes[dim] if isinstance(dim, str) else dim for dim in dims)
        for dims in (named, *shapes)
    )


def resized(space: Space, case: Case, changes: Mapping[str, Any]) -> Case:
    """The case with other values, whether or not the spec allows them."""
    own = {**{axis: case.axes[axis] for axis in case.listed}, **changes}
    return replace(case, axes=space.with_defaults(own, case.target, strict=False))


def tiles(runner: Runner, space: Space, case: Case, axis: str) -> list[int]:
    """The extents that may divide an axis: by the op's tiling, the launch and the instance."""
    op, found = runner.spec.op, list[int]()
    with contextlib.suppress(Exception):
        assert op.tiling
        found += extents(call(op.tiling, {**case.axes, "target": case.target}, "tiling")[axis])
    # `launch` may need real tensors, and a host function has none.
    with contextlib.suppress(Exception):
        step = _covered_by_one_block(runner, space, case, axis)
        found += [_SHORT_TILE if step == 1 else step] if step else []
        block = _launch(runner, case)[1]
        found += [math.prod(block), *block]
    for name in ("tile", "block", *runner.compile_time):
        parts = extents(case.axes.get(name))
        found += [math.prod(parts), *parts]
    usable = dict.fromkeys(each for each in found if 1 < each <= _LARGEST_TILE)
    return list(usable) or [_USUAL_TILE]


def _launch(runner: Runner, case: Case) -> tuple[tuple[int, ...], tuple[int, ...]]:
    launch = runner.launch(runner.scope(case, dict.fromkeys(runner.spec.op.tensors)))
    return dim3(launch.grid, "grid"), dim3(launch.block, "block")


def _covered_by_one_block(runner: Runner, space: Space, case: Case, axis: str) -> int | None:
    """The largest size that has the same grid as a size of 1, or None if all have."""

    def grid(size: int) -> tuple[int, ...]:
        return _launch(runner, resized(space, case, {axis: size}))[0]

    first, same, other = grid(1), 1, _LARGEST_TILE + 1
    if grid(other) == first:
        return None
    while other - same > 1:
        middle = (same + other) // 2
        same, other = (middle, other) if grid(middle) == first else (same, middle)
    return same
