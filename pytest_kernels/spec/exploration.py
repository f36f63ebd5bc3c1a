"""Reads a spec's `explore` and `examples`, and writes a case as an entry of `examples`."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pytest_kernels.findings import SpecError, suggest
from pytest_kernels.spec.labels import Labels
from pytest_kernels.spec.tiers import Grid, Overrides, combinations, read_grids, size

# Two axes that any case may have: the kind of its inputs, and their seed.
HARD_INPUTS, INPUT_SEED = "hard_inputs", "input_seed"
# The inputs that the spec's own `init` gives.
ORDINARY = "ordinary"
# The other kinds, in the order in which they are explored.
KINDS = (
    "zero_rows",
    "ties",
    "offset",
    "ignored_nan",
    "large",
    "negative_offset",
    "small",
    "zeros",
    "halves",
)

_MOST_EXAMPLES = 1000


def read_explore(
    written: object, known: Collection[str], sizes: Collection[str], typical: Mapping[str, Any]
) -> list[Grid]:
    """`known` are the spec's axes, `sizes` those that are dims, and `typical` a case's values."""
    grids = read_grids("explore", written)
    for axis, values in (pair for grid in grids for pair in grid.items()):
        if axis == HARD_INPUTS:
            check_kinds(values)
            continue
        _check_known("explore", axis, known)
        if not values:
            raise SpecError(f"`explore` offers no value of `{axis}`")
        is_size = axis in sizes
        for value in (values[0], values[-1]) if isinstance(values, range) else values:
            is_count = is_size or type(typical.get(axis)) is int
            if (is_size and (type(value) is not int or value < 0)) or (
                is_count and not isinstance(value, int | float | None)
            ):
                what = "sizes, 0 or more" if is_size else "numbers"
                raise SpecError(
                    f"`explore` offers {value!r} for `{axis}`, which takes {what}; "
                    "give a range such as range(1, 5000), or a list"
                )
    return grids


def read_examples(
    written: object, known: Collection[str], grids: Sequence[Grid], labels: Labels
) -> list[dict[str, Any]]:
    """A value that Python cannot spell is given by its label among the values in `grids`."""
    own = read_grids("examples", written)
    if sum(map(size, own)) > _MOST_EXAMPLES:
        raise SpecError(f"`examples` has more than {_MOST_EXAMPLES:,} cases; put them in a tier")
    for axis, values in (pair for grid in own for pair in grid.items()):
        if not values:
            raise SpecError(f"`examples` gives no value of `{axis}`")
        if axis == HARD_INPUTS:
            check_kinds(values)
        elif axis != INPUT_SEED:
            _check_known("examples", axis, known)
    objects = {
        (axis, labels.label(axis, value)): value
        for grid in grids
        for axis, values in grid.items()
        for value in (values if isinstance(values, list) else ())
        if _literal(value) is None
    }
    return [
        {
            axis: objects.get((axis, value), value) if isinstance(value, str) else value
            for axis, value in example.items()
        }
        for grid in own
        for example in combinations(grid)
    ]


def is_overridden(example: Mapping[str, Any], overrides: Overrides, labels: Labels) -> bool:
    """Whether `--kernel-set` leaves out one of the example's values."""
    return any(
        labels.label(axis, example[axis]) not in overrides[axis]
        for axis in example.keys() & overrides.keys()
    )


def check_kinds(values: Sequence[Any]) -> None:
    for value in values:
        if not isinstance(value, str) or value not in (ORDINARY, *KINDS):
            hint = suggest(str(value), KINDS) or f"; choose from {', '.join(KINDS)}"
            raise SpecError(f"`{HARD_INPUTS}` has no kind `{value}`{hint}")


def as_example(axes: Mapping[str, Any], labels: Labels) -> str:
    values = (
        f"{axis}={_literal(value) or json.dumps(labels.label(axis, value))}"
        for axis, value in axes.items()
    )
    return f"dict({', '.join(values)})"


def _check_known(keyword: str, axis: str, known: Collection[str]) -> None:
    if axis not in known:
        raise SpecError(f"`{keyword}` names `{axis}`, which is not an axis{suggest(axis, known)}")


def _literal(value: object) -> str | None:
    """Python source for the value, or None if it would need a name from the spec's file."""
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if type(value) is str:
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(value)
    if type(value) is tuple:
        parts = [part for each in value if (part := _literal(each))]
        comma = "," if len(value) == 1 else ""
        return f"({', '.join(parts)}{comma})" if len(parts) == len(value) else None
    return repr(value) if value is None or type(value) in (bool, int, float) else None
