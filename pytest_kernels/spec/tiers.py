"""Converts tiers as users write them into grids of axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_kernels.findings import SpecError
from pytest_kernels.spec import dtypes
from pytest_kernels.spec.error_origin import in_keyword
from pytest_kernels.spec.labels import spell, unabridged

# Maps each axis to its values. A grid's cases are the Cartesian product of the values.
Grid = Mapping[str, Sequence[Any]]
# The values that `--kernel-set` gives each axis, as unparsed text.
Overrides = Mapping[str, Sequence[str]]

_WORDS = {"true": True, "false": False, "none": None}


def read_tiers(smoke: object, extended: object, overrides: Overrides) -> dict[str, list[Grid]]:
    """Read both tiers, and apply the overrides of `--kernel-set`.

    Each dict of `extended` extends each dict of `smoke`. With neither tier, there is one case.
    """
    with in_keyword("smoke"):
        lower = read_grids("smoke", {} if smoke is None and extended is None else smoke)
    with in_keyword("extended"):
        upper = read_grids("extended", extended)
    tiers: dict[str, list[Grid]] = {
        "smoke": lower,
        "extended": [{**base, **more} for more in upper for base in lower or [{}]],
    }
    replaced = {
        axis: [_parse(axis, text, tiers) for text in texts] for axis, texts in overrides.items()
    }
    return {
        tier: [{**grid, **replaced} for grid in grids] if replaced else grids
        for tier, grids in tiers.items()
    }


def axis_names(tiers: Mapping[str, Sequence[Grid]]) -> list[str]:
    """The axes of all tiers, in the order of their first appearance."""
    return list({axis: None for grids in tiers.values() for grid in grids for axis in grid})


def size(grid: Grid) -> int:
    return math.prod(map(length, grid.values()))


def length(values: Sequence[Any]) -> int:
    # `len` overflows on a huge range.
    return values.index(values[-1]) + 1 if isinstance(values, range) and values else len(values)


def combinations(grid: Grid) -> Iterator[dict[str, Any]]:
    """Yield each combination, last axis fastest. `itertools.product` would copy a huge range."""
    if not grid:
        yield {}
        return
    *outer, last = grid
    for combination in combinations({axis: grid[axis] for axis in outer}):
        for value in grid[last]:
            yield {**combination, last: value}


def normal(axis: str, value: Any) -> Any:
    """Convert a dtype to its canonical name, and a numpy integer to an int, which cannot wrap."""
    if dtypes.is_dtype_axis(axis) and value is not None:
        return dtypes.canonical(value)
    return value.item() if isinstance(value, (np.integer, np.bool_)) else value


def read_grids(tier: str, written: object) -> list[Grid]:
    if written is None:
        return []
    dicts: Sequence[Any] = written if isinstance(written, list | tuple) else [written]
    if not all(isinstance(each, Mapping) for each in dicts):
        raise SpecError(f"`{tier}` must be a dict of axes, or a list of such dicts")
    return [{axis: _values(axis, values) for axis, values in each.items()} for each in dicts]


def _values(axis: object, written: object) -> Sequence[Any]:
    if not (isinstance(axis, str) and axis.isidentifier()):
        raise SpecError(f"the axis name {axis!r} is not a Python identifier")
    if isinstance(written, Iterator):
        raise SpecError(f"the axis `{axis}` is an iterator; make it a list")
    values = written if isinstance(written, list | range) else [written]
    if isinstance(values, range) and not dtypes.is_dtype_axis(axis):
        return values
    return [normal(axis, value) for value in values]


def _parse(axis: str, text: str, tiers: Mapping[str, Sequence[Grid]]) -> Any:
    """Parse a `--kernel-set` value, which is spelt as in ids. The spec's values guide its type."""
    if dtypes.is_dtype_axis(axis):
        return dtypes.canonical(text)
    lists = [grid.get(axis) for grids in tiers.values() for grid in grids]
    written = [value for values in lists if isinstance(values, list) for value in values]
    for value in written:
        if text in (spell(value), unabridged(value)):
            return value
    kinds = set(map(type, written))
    value = text if kinds == {str} else _literal(text)
    if kinds == {float} and type(value) is int:
        return float(value)
    if isinstance(value, str) and written and kinds <= {int, float, bool, tuple}:
        raise SpecError(
            f"--kernel-set gives `{axis}` the value `{text}`, "
            f"but the axis takes values like `{written[0]}`"
        )
    return value


def _literal(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    parts = text.lower().split("x")
    return tuple(map(int, parts)) if all(map(str.isdecimal, parts)) else text
