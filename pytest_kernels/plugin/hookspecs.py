"""The hooks that a conftest or a plugin may implement. docs/tools.md describes their arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_kernels.runtime.events import Allocation, Copy, KernelLaunch


def pytest_kernel_launch_begin(item: pytest.Item, launch: KernelLaunch) -> None:
    """A kernel is about to run."""


def pytest_kernel_launch_end(item: pytest.Item, launch: KernelLaunch) -> None:
    """It has ended, perhaps with a finding."""


def pytest_kernel_allocate(item: pytest.Item, buffer: Allocation) -> None:
    """A buffer is made on the device."""


def pytest_kernel_free(item: pytest.Item, buffer: Allocation) -> None:
    """A buffer has been freed."""


def pytest_kernel_copy(item: pytest.Item, copy: Copy) -> None:
    """Elements have been copied to or from the device."""


def pytest_kernel_fence(item: pytest.Item) -> None:
    """The host has waited for a launch."""


def pytest_kernel_region_begin(item: pytest.Item, name: str) -> None:
    """`gpu.region(name)` is entered."""


def pytest_kernel_region_end(item: pytest.Item, name: str) -> None:
    """It is left."""
