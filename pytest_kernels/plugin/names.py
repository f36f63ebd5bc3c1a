"""Constants and test item helpers that the plugin's modules share."""

from __future__ import annotations

import pytest

TARGET_FIXTURE = "_kernel_target"
# The name of the plugin through which the `pytest-kernels` command queries a project.
LISTER = "kernels-lister"
# The name of the failing item for a spec file that cannot be imported. It is a Python keyword,
# so it cannot clash with the name of a spec.
IMPORT_ITEM = "import"
# How the reason starts for a case that is skipped only after its values passed.
VALUES_PASSED = "the values are right, but "
TIERS = {
    "unit": "kernel tests that need no compiler and no GPU",
    "smoke": "kernel cases to run on every change; `smoke(**axes)` parametrizes a `gpu` test",
    "extended": "kernel cases beyond the smoke tier; `extended(**axes)` parametrizes a `gpu` test",
}


class Abbreviation(str):
    """A long axis value as ids shorten it. `-m` matches the whole text too."""

    whole: str

    def __new__(cls, short: str, whole: str = "") -> Abbreviation:
        self = super().__new__(cls, short)
        self.whole = whole
        return self

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.whole)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def is_kernel_test(item: pytest.Item) -> bool:
    return hasattr(item, "kernel_origin") or TARGET_FIXTURE in getattr(item, "fixturenames", ())


def tier_of(item: pytest.Item) -> str | None:
    return next((mark.name for mark in item.iter_markers() if mark.name in TIERS), None)


def function_of(item: pytest.Item) -> tuple[str, ...]:
    """Returns the names of the item's classes, followed by the name of its spec or function."""
    classes = (node.name for node in item.listchain() if isinstance(node, pytest.Class))
    return *classes, item.name.partition("[")[0].partition("::")[0]


def axes_of(item: pytest.Item) -> dict[str, int | str]:
    """Returns the item's axis values: integers, or text as in ids but never shortened."""
    mark = item.get_closest_marker("kernel")
    pairs = mark.kwargs.items() if mark else ()
    return {axis: _plain(value) for axis, value in pairs}


def _plain(value: object) -> int | str:
    if isinstance(value, Abbreviation):
        return value.whole
    return int(value) if isinstance(value, int) else str(value)
