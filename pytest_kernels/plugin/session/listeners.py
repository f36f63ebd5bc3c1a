"""Sends a test's events to the run's tools and to users' hooks."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_kernels.findings import SetupError
from pytest_kernels.plugin import hookspecs
from pytest_kernels.runtime.events import (
    Allocation,
    Copy,
    Fence,
    KernelLaunch,
    Listener,
    Listeners,
    Region,
    Span,
)
from pytest_kernels.tools import Toolbox
from pytest_kernels.tools.sampler import Sampler
from pytest_kernels.tools.tool import Tool, tool_named


class _Hooks(Listener):
    item: Any

    def begin(self, span: Span) -> None:
        if isinstance(span, KernelLaunch):
            self.item.ihook.pytest_kernel_launch_begin(item=self.item, launch=span)
        elif isinstance(span, Region):
            self.item.ihook.pytest_kernel_region_begin(item=self.item, name=span.name)

    def end(self, span: Span) -> None:
        item = self.item
        if isinstance(span, KernelLaunch):
            item.ihook.pytest_kernel_launch_end(item=item, launch=span)
        elif isinstance(span, Region):
            item.ihook.pytest_kernel_region_end(item=item, name=span.name)
        elif isinstance(span, Copy):
            item.ihook.pytest_kernel_copy(item=item, copy=span)
        elif isinstance(span, Fence):
            item.ihook.pytest_kernel_fence(item=item)

    def allocate(self, buffer: Allocation) -> None:
        self.item.ihook.pytest_kernel_allocate(item=self.item, buffer=buffer)

    def free(self, buffer: Allocation) -> None:
        self.item.ihook.pytest_kernel_free(item=self.item, buffer=buffer)


class RunListeners:
    """The run's tools and hooks. Create it only after every conftest has been loaded.

    The constructor raises SetupError if a tool cannot load.
    """

    def __init__(self, config: pytest.Config, toolbox: Toolbox) -> None:
        self._tools: dict[str, Tool] = {}
        for name in toolbox.names:
            try:
                self._tools[name] = tool_named(name)()
            except SetupError as error:
                raise SetupError(f"the tool `{name}` cannot load: {error}") from None
        self._hooks = _Hooks()
        names = (name for name in vars(hookspecs) if name.startswith("pytest_kernel_"))
        has_hooks = any(getattr(config.hook, name).get_hookimpls() for name in names)
        members: list[Listener] = [self._hooks] if has_hooks else []
        members += self._tools.values()
        self._listener: Listener | None = None
        if members:
            sampling = toolbox.sampling
            self._listener = members[0] if len(members) == 1 else Listeners(*members)
            if sampling:
                self._listener = Sampler(sampling, self._listener)

    def listener(self, item: pytest.Item) -> Listener | None:
        self._hooks.item = item
        return self._listener

    def finish(self) -> dict[str, list[Any]]:
        return {name: [tool.finish()] for name, tool in self._tools.items()}
