"""Leading dimensions: the axis `ldx` is the distance from one row of the tensor `x` to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pytest_kernels.findings import SpecError
from pytest_kernels.ops import suite

# Padding is a multiple of 16 elements, so rows that are aligned for vector loads stay aligned.
_STEP = 16

# The axes of each tensor that has a leading dimension, from the outermost to a row's length.
Shapes = Mapping[str, tuple[str, ...]]


def gap(tensor: str, held: int, axes: Mapping[str, Any]) -> int:
    """The padding after each row of `held` elements."""
    leading = axes[f"ld{tensor}"]
    if leading < held:
        raise SpecError(f"`ld{tensor}` is {leading}, but a row of `{tensor}` holds {held} elements")
    return int(leading - held)


def padding(tensor: str, length: str) -> Callable[..., int]:
    """A tensor's `pad`, where the axis `length` counts the elements of a row."""
    return lambda **axes: gap(tensor, axes[length], axes)


def aligned(count: int) -> int:
    return count + -count % _STEP


def taken(shapes: Shapes, scope: Mapping[str, Any]) -> Shapes:
    """The tensors whose leading dimension the kernel takes."""
    return {tensor: shape for tensor, shape in shapes.items() if f"ld{tensor}" in scope["used"]}


def padded(
    case: suite.Case, shapes: Shapes, scope: Mapping[str, Any], falling: bool = False
) -> suite.Case:
    """Add the strides that the kernel takes, padded so that each is larger than the one before.

    They differ, so a swap fails. With `falling`, each is smaller instead.
    """
    strides, last = {}, 0
    for tensor in reversed(list(shapes)) if falling else shapes:
        held = suite.size(shapes[tensor][-1], case, scope)
        strides[tensor] = last = held + aligned(max(last - held, 0) + 1)
    return {**case, **{f"ld{tensor}": strides[tensor] for tensor in taken(shapes, scope)}}


def in_both_orders(
    rising: suite.Case, falling: suite.Case, shapes: Shapes, scope: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Yield `rising` padded if the kernel takes a stride, and `falling` too if it takes several."""
    cases = padded(rising, shapes, scope), padded(falling, shapes, scope, falling=True)
    yield from cases[: len(taken(shapes, scope))]


def with_batch(
    sizes: Iterable[str], shapes: Shapes, scope: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Yield small cases that put the strides, and an optional batch and `sizes`, in both orders."""
    batched = "batch" in scope["used"]
    if batched or len(taken(shapes, scope)) > 1:
        axes = ["batch", *sizes] if batched else sizes
        rising, falling = suite.in_both_orders(dict.fromkeys(axes, 3))
        yield padded(rising, shapes, scope)
        yield padded(falling, shapes, scope, falling=True)
