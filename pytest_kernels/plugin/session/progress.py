"""Sends build progress to the terminal, from this process or from xdist's workers."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_kernels.build.batches import BatchProgress
    from pytest_kernels.report.progress import Progress

NAME = "kernels-progress"


def is_wanted(config: pytest.Config) -> bool:
    """Progress is shown only on an interactive terminal, since a log would keep every redraw."""
    interactive = os.isatty(1) and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
    return interactive and not hasattr(config, "workerinput")


def progress_callback(config: pytest.Config) -> Callable[[BatchProgress], None] | None:
    if channel := getattr(config, "workerinput", {}).get(NAME):
        # execnet sends plain tuples only.
        return lambda batch: channel.send(tuple(batch))
    relay: Relay | None = config.pluginmanager.get_plugin(NAME)
    return relay.progress.update if relay else None


class Relay:
    def __init__(self, config: pytest.Config) -> None:
        from pytest_kernels.report.progress import Progress

        self.progress: Progress = Progress()
        config.add_cleanup(self.progress.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[NAME] = node.gateway.newchannel()
        channel.setcallback(self.progress.update)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self.progress.erase()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self) -> None:
        self.progress.erase()
