"""Sends the progress of builds and launches to the user, from this process or xdist's workers."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_kernels.report import can_redraw

if TYPE_CHECKING:
    from pytest_kernels.build.batches import BatchProgress
    from pytest_kernels.device.launch import ProgressListener
    from pytest_kernels.report.progress import Progress

NAME = "kernels-progress"
# What a process tells the relay. It holds only plain tuples, since execnet sends no others.
Message = tuple[Any, ...]


def build_listener(config: pytest.Config) -> Callable[[BatchProgress], None]:
    return lambda batch: _send(config, ("build", tuple(batch)))


def launch_listener(config: pytest.Config) -> ProgressListener:
    return lambda process, launch: _send(config, ("launch", process, launch and tuple(launch)))


def _send(config: pytest.Config, message: Message) -> None:
    if channel := getattr(config, "workerinput", {}).get(NAME):
        channel.send(message)
    elif relay := config.pluginmanager.get_plugin(NAME):
        relay.receive(message)


class Relay:
    """The plugin of the process that has pytest's terminal."""

    def __init__(self, config: pytest.Config) -> None:
        self._redraws = can_redraw(1)
        # Keep a copy, because pytest redirects descriptors 1 and 2 while a test runs.
        self._descriptor = os.dup(1 if self._redraws else 2)
        self._progress: Progress | None = None
        self._lock = threading.Lock()
        config.add_cleanup(self._close)

    def receive(self, message: Message) -> None:
        if message[0] == "launch":
            from pytest_kernels.device.launch import LaunchProgress

            _, process, launch = message
            self._open().update_launch(process, launch and LaunchProgress(*launch))
        elif self._redraws:
            self._open().update_build(message[1])

    def _open(self) -> Progress:
        from pytest_kernels.report.progress import Progress

        # Each worker's messages arrive on a thread of their own.
        with self._lock:
            if self._progress is None:
                self._progress = Progress(self._descriptor, self._redraws)
                self._progress.make_way()
            return self._progress

    def _close(self) -> None:
        if self._progress:
            self._progress.close()
        os.close(self._descriptor)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[NAME] = node.gateway.newchannel()
        channel.setcallback(self.receive)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self) -> None:
        if self._progress:
            self._progress.make_way()

    pytest_runtest_logstart = pytest_sessionfinish = pytest_runtest_logreport
