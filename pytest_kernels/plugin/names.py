"""Constants and test item helpers that the plugin's modules share."""

from __future__ import annotations

import pytest

TARGET_FIXTURE = "_kernel_target"
# The name of the plugin through which the `pytest-kernels` command queries a project.
LISTER = "kernels-lister"
# The name of the failing item for a spec file that cannot be imported. It is a Python keyword,
# so it cannot clash with the name of a spec.
IMPORT_ITEM = "import"
TIERS = {
    "unit": "kernel tests that need no compiler and no GPU",
    "smoke": "kernel cases to run on every change; `smoke(**axes)` parametrizes a `gpu` test",
    "extended": "kernel cases beyond the smoke tier; `extended(**axes)` parametrizes a `gpu` test",
}


def is_kernel_test(item: pytest.Item) -> bool:
    return hasattr(item, "kernel_origin") or TARGET_FIXTURE in getattr(item, "fixturenames", ())


def tier_of(item: pytest.Item) -> str | None:
    return next((mark.name for mark in item.iter_markers() if mark.name in TIERS), None)


def function_of(item: pytest.Item) -> tuple[str, ...]:
    """Returns the names of the item's classes, followed by the name of its spec or function."""
    classes = (node.name for node in item.listchain() if isinstance(node, pytest.Class))
    return *classes, item.name.partition("[")[0]


def axes_of(item: pytest.Item) -> dict[str, int | str]:
    """Returns the item's axis values. Integers stay integers; others are written as in ids."""
    mark = item.get_closest_marker("kernel")
    pairs = mark.kwargs.items() if mark else ()
    return {axis: int(value) if isinstance(value, int) else str(value) for axis, value in pairs}
