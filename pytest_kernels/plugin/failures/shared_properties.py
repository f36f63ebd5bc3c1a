"""The properties of a failing test, from which the summary finds what failures have in common.

A test's siblings are the selected tests of the same spec or function.
"""

from __future__ import annotations

import contextlib
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pytest

from pytest_kernels.findings import SpecError
from pytest_kernels.plugin.collect.items import CaseItem, UnitItem
from pytest_kernels.plugin.names import axes_of, function_of
from pytest_kernels.spec.call_by_name import call
from pytest_kernels.spec.features import read_support
from pytest_kernels.spec.op import In, Op

_Function = tuple[object, ...]
# A failure's report has one bit per sibling for each property, so large specs are sampled.
_MOST_SIBLINGS = 1024
# For each spec or function: its selected tests, and a bit mask of those with each property.
_MEMBERS: pytest.StashKey[dict[_Function, list[pytest.Item]]] = pytest.StashKey()
_HOLDERS: pytest.StashKey[dict[_Function, Counter[str]]] = pytest.StashKey()


def distinguishing_properties(item: pytest.Item) -> dict[str, int]:
    """Maps each property of the item to a bit mask of the siblings that lack that property."""
    stash, function = item.config.stash, _function(item)
    if _MEMBERS not in stash:
        stash[_MEMBERS], stash[_HOLDERS] = {}, {}
        for each in item.session.items:
            if not (isinstance(each, UnitItem) or each.get_closest_marker("skip")):
                stash[_MEMBERS].setdefault(_function(each), []).append(each)
    members = stash[_MEMBERS].get(function, [])
    siblings = min(len(members), _MOST_SIBLINGS)
    if function not in stash[_HOLDERS]:
        holders = stash[_HOLDERS][function] = Counter()
        for bit, each in enumerate(random.Random(0).sample(members, siblings)):
            holders.update(dict.fromkeys(_properties(each), 1 << bit))
    all_bits = (1 << siblings) - 1
    return {name: all_bits - stash[_HOLDERS][function][name] for name in _properties(item)}


def distinguishing_features(item: pytest.Item) -> dict[str, dict[str, Any]]:
    """Describes each feature that the item needs, and that some of its siblings do not."""
    if not isinstance(item, CaseItem):
        return {}
    properties, declared = distinguishing_properties(item), item.runner.spec.op.features
    asked = read_support(item.runner.spec.kernel.supported or (), {})
    return {
        name: {"about": declared[name].description, "others": others, "is_asked": name in asked}
        for name in item.outline.features(item.case)
        if (others := properties[_feature(name)].bit_count())
    }


def _feature(name: str) -> str:
    return f"the feature `{name}`"


def _function(item: pytest.Item) -> _Function:
    return item.path, function_of(item)


def _properties(item: pytest.Item) -> Iterator[str]:
    spelt = axes_of(item)
    if not isinstance(item, CaseItem):
        yield from (f"{axis}={value}" for axis, value in spelt.items())
        return
    case = item.case
    yield from (f"{axis}={spelt[axis]}" for axis in case.listed)
    yield f"the arch {case.target.arch}"
    yield from map(_feature, () if case.rejection else item.outline.features(case))
    for axis, extent in _tiling(item.runner.spec.op, {**case.axes, "target": case.target}).items():
        if isinstance(size := case.axes.get(axis), int) and isinstance(extent, int) and extent > 0:
            yield f"{axis} {'not ' if size % extent else ''}a multiple of the tile"
            yield f"{axis} {'over' if size > extent else 'within'} one tile"


def _tiling(op: Op, scope: Mapping[str, Any]) -> Mapping[str, Any]:
    if op.tiling:
        with contextlib.suppress(SpecError):
            return dict(call(op.tiling, scope, "tiling"))
    # A tile lists the output's dimensions first and then the others, as in m, n, k.
    tensors = sorted(op.tensors.values(), key=lambda tensor: isinstance(tensor, In))
    sizes = dict.fromkeys(dim for each in tensors for dim in each.dims if isinstance(dim, str))
    tile = scope.get("tile", scope.get("block"))
    if isinstance(tile, tuple):
        return dict(zip(sizes, tile, strict=False)) if "tile" in scope else {}
    return dict.fromkeys(sizes, tile)
