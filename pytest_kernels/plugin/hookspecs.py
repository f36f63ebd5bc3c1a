"""The hooks that a conftest or a plugin may implement. docs/tools.md describes their arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_kernels.runtime.events import Allocation, Copy, KernelLaunch


def pytest_kernel_launch_begin(item: pytest.Item, launch: KernelLaunch) -> None:
    """Called before a kernel is launched."""


def pytest_kernel_launch_end(item: pytest.Item, launch: KernelLaunch) -> None:
    """Called after a launch has ended, even if it ended with a finding."""


def pytest_kernel_allocate(item: pytest.Item, buffer: Allocation) -> None:
    """Called when a buffer is allocated on the device."""


def pytest_kernel_free(item: pytest.Item, buffer: Allocation) -> None:
    """Called after a buffer has been freed."""


def pytest_kernel_copy(item: pytest.Item, copy: Copy) -> None:
    """Called after data has been copied to or from the device."""


def pytest_kernel_fence(item: pytest.Item) -> None:
    """Called after the host has waited for a launch."""


def pytest_kernel_region_begin(item: pytest.Item, name: str) -> None:
    """Called when a test enters `gpu.region(name)`."""


def pytest_kernel_region_end(item: pytest.Item, name: str) -> None:
    """Called when a test leaves `gpu.region(name)`."""
