"""What the plugin's modules share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_kernels.plugin.options import Settings
    from pytest_kernels.plugin.run import Run

SETTINGS: pytest.StashKey[Settings] = pytest.StashKey()
# Absent until a spec or a test that uses `gpu` is met.
RUN: pytest.StashKey[Run] = pytest.StashKey()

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
