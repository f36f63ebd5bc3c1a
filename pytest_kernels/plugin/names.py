"""Constants, and questions about a test item, that the plugin's modules share."""

from __future__ import annotations

import pytest

TARGET_FIXTURE = "_kernel_target"
# The plugin that `pytest-kernels list` adds.
LISTER = "kernels-lister"
# Stands for a spec file that cannot be imported. No variable can have this name.
IMPORT_ITEM = "import"
TIERS = {
    "unit": "kernel tests that need no compiler and no GPU",
    "smoke": "the kernel cases to run on every change; with `gpu`, `smoke(**axes)` parametrizes",
    "extended": "the kernel cases that smoke lacks; with `gpu`, `extended(**axes)` parametrizes",
}


def is_kernel_test(item: pytest.Item) -> bool:
    return hasattr(item, "kernel_origin") or TARGET_FIXTURE in getattr(item, "fixturenames", ())


def tier_of(item: pytest.Item) -> str | None:
    return next((mark.name for mark in item.iter_markers() if mark.name in TIERS), None)


def function_of(item: pytest.Item) -> tuple[str, ...]:
    """The names of its classes, and then of its spec or function."""
    classes = (node.name for node in item.listchain() if isinstance(node, pytest.Class))
    return *classes, item.name.partition("[")[0]


def axes_of(item: pytest.Item) -> dict[str, int | str]:
    """Spelt as in ids, but for integers."""
    mark = item.get_closest_marker("kernel")
    pairs = mark.kwargs.items() if mark else ()
    return {axis: int(value) if isinstance(value, int) else str(value) for axis, value in pairs}
