"""The base class of tools, and their lookup by name."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Sequence
from typing import Any

from pytest_kernels.runtime.events import Listener
from pytest_kernels.tools import TOOLS, Toolbox


class Tool(Listener):
    """Each process that runs tests creates its own tools. A constructor may raise SetupError."""

    def finish(self) -> Any:
        """Returns this process's result, as plain data that xdist can send to the controller."""

    @staticmethod
    def conclude(results: Sequence[Any], toolbox: Toolbox) -> Iterable[str]:
        """Merges the results of all processes into lines for the summary."""
        return ()


def tool_named(name: str) -> type[Tool]:
    tool: type[Tool] = pkgutil.resolve_name(f"{__package__}.{TOOLS[name]}")
    return tool
