"""Makes tiers from size ranges in Tensile's notation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.kernel import Tier
from pytest_kernels.spec.tiers import combinations, size

# The most sizes in a range that has `growth` or that another axis copies. These cannot be lazy.
_MOST = 10_000
_FORMS = "[size], [min, max], [min, step, max] or [min, step, growth, max]"


def size_ranges(tier: Tier | None = None, /, **ranges: Sequence[int] | str) -> list[dict[str, Any]]:
    """Add axes to `tier`. Each is a range in Tensile's notation, or the name of one to copy.

    A range is `[size]`; `[min, max]`, in steps of `min`; `[min, step, max]`; or `[min, step,
    growth, max]`, whose step grows by `growth` each time. `max` is included if a step lands on it.
    """
    bases: Any = tier if isinstance(tier, list | tuple) else [{} if tier is None else tier]
    if not all(isinstance(base, Mapping) for base in bases):
        raise SpecError(
            "`size_ranges` takes an optional tier, then ranges as keywords: m=[64, 256]"
        )
    for axis in (axis for base in bases for axis in base if axis in ranges):
        raise SpecError(f"`size_ranges` is given `{axis}` both in the tier and as a range")
    own = {axis: _sizes(axis, each) for axis, each in ranges.items() if not isinstance(each, str)}
    origins = {axis: _copied_axis(axis, ranges) for axis in ranges}
    copied = {origins[axis]: own[origins[axis]] for axis in ranges if axis not in own}
    if size(copied) > _MOST:
        raise SpecError(f"other axes can copy at most {_MOST:,} sizes of {', '.join(copied)}")
    return [
        {**base, **{axis: (own | fixed)[origin] for axis, origin in origins.items()}}
        for base in bases
        for fixed in combinations(copied)
    ]


def _copied_axis(axis: str, ranges: Mapping[str, object]) -> str:
    origin = axis
    for _ in ranges:
        written = ranges[origin]
        if not isinstance(written, str):
            return origin
        if written not in ranges:
            hint = suggest(written, ranges.keys() - {origin})
            raise SpecError(f"`{origin}` copies `{written}`, which is not a range{hint}")
        origin = written
    raise SpecError(f"`{axis}` has no sizes, because its ranges copy each other in a cycle")


def _sizes(axis: str, written: object) -> Sequence[int]:
    if isinstance(written, Integral):
        # Tensile reads a bare number as the index of another range, but most readers expect a size.
        raise SpecError(
            f"`{axis}={written}` is ambiguous: write [{written}] for that size, "
            "or the name of the axis to copy"
        )
    if not (
        isinstance(written, list | tuple)
        and 1 <= len(written) <= 4
        and all(isinstance(each, Integral) and int(each) >= 0 for each in written)
    ):
        raise SpecError(f"the range of `{axis}` must be {_FORMS}, in whole numbers, not {written}")
    numbers = [int(each) for each in written]
    low, high = numbers[0], numbers[-1]
    step = numbers[1] if len(numbers) > 2 else low
    growth = numbers[2] if len(numbers) == 4 else 0
    if low > high:
        raise SpecError(f"the range of `{axis}` is empty: its min, {low}, exceeds its max, {high}")
    if low == high:
        return [low]
    if step == 0:
        raise SpecError(f"the range of `{axis}` has a step of 0; give it as [min, step, max]")
    if growth == 0:
        return range(low, high + 1, step)
    sizes: list[int] = []
    while low <= high:
        if len(sizes) == _MOST:
            raise SpecError(f"the range of `{axis}` has more than {_MOST:,} sizes")
        sizes.append(low)
        low, step = low + step, step + growth
    return sizes
