"""State that lasts for a whole pytest session."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_kernels.plugin.session.run import Run

# This key is absent from the stash until pytest collects a spec or a test that uses `gpu`.
RUN: pytest.StashKey[Run] = pytest.StashKey()
