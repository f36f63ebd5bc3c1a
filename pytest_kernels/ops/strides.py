"""Leading dimensions: the axis `ldx` is the distance from one row of the tensor `x` to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pytest_kernels.findings import SpecError
from pytest_kernels.ops import suite

# Padding is a multiple of 16 elements, so rows that are aligned for vector loads stay aligned.
_STEP = 16


def gap(tensor: str, held: int, axes: Mapping[str, Any]) -> int:
    """The padding after each row of `held` elements."""
    leading = axes[f"ld{tensor}"]
    if leading < held:
        raise SpecError(f"`ld{tensor}` is {leading}, but a row of `{tensor}` holds {held} elements")
    return int(leading - held)


def padding(tensor: str, length: str) -> Callable[..., int]:
    """A tensor's `pad`, where the axis `length` counts the elements of a row."""
    return lambda **axes: gap(tensor, axes[length], axes)


def padded(
    case: suite.Case, tensors: Iterable[str], length: str, scope: Mapping[str, Any]
) -> Iterator[suite.Case]:
    """Yield `case` with padded strides, if the kernel takes any. They differ, so a swap fails."""
    held = scope[length] if length in scope["given"] or length not in case else case[length]
    strides = {
        f"ld{tensor}": held + _STEP * place
        for place, tensor in enumerate(tensors, 1)
        if f"ld{tensor}" in scope["used"]
    }
    if strides:
        yield {**case, **strides}
