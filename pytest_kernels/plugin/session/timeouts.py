"""Stops pytest-timeout's timer while a test waits for a build.

A build serves a whole batch of tests. If it counted against the first, it would be killed and
started again for each of them. The compiler has a time limit of its own.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import pytest


class _Timer(NamedTuple):
    item: pytest.Item
    # pytest-timeout's `Settings`, a named tuple.
    settings: Any
    deadline: float
    thread: threading.Thread


class _Remainder(float):
    """The seconds that a test has left. pytest-timeout's message shows it as the whole limit."""

    limit: str

    def __str__(self) -> str:
        return self.limit


class Timeouts:
    """Follows pytest-timeout's hooks. It does nothing if that plugin is not installed."""

    def __init__(self) -> None:
        self._timer: _Timer | None = None

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(
        self, item: pytest.Item, settings: Any
    ) -> Generator[None, object, object]:
        deadline = time.monotonic() + settings.timeout
        self._timer = _Timer(item, settings, deadline, threading.current_thread())
        return (yield)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> Generator[None, object, object]:
        self._timer = None
        return (yield)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        timer = self._timer
        # Python lets only the main thread change a signal's handler.
        is_own = timer and timer.thread is threading.current_thread()
        if not (timer and is_own and (left := _Remainder(timer.deadline - time.monotonic())) > 0):
            yield
            return
        left.limit = str(timer.settings.timeout)
        item, hook = timer.item, timer.item.config.hook
        hook.pytest_timeout_cancel_timer(item=item)
        try:
            yield
        finally:
            hook.pytest_timeout_set_timer(item=item, settings=timer.settings._replace(timeout=left))
