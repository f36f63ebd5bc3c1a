"""What a tool is, and finding one by name."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Sequence
from typing import Any

from pytest_kernels.runtime.events import Listener
from pytest_kernels.tools import TOOLS, Toolbox


class Tool(Listener):
    """Each process that runs tests makes one, which may raise SetupError."""

    def finish(self) -> Any:
        """What it found, as plain data that can cross to the controller."""

    @staticmethod
    def conclude(results: Sequence[Any], toolbox: Toolbox) -> Iterable[str]:
        """Merges the results of all processes into lines for the summary."""
        return ()


def tool_named(name: str) -> type[Tool]:
    tool: type[Tool] = pkgutil.resolve_name(f"{__package__}.{TOOLS[name]}")
    return tool
