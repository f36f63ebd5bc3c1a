"""Forked processes that each keep one object, and run functions on it.

The standard library's pools either lose every task when one process crashes, or leave their
processes running when the parent is killed.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

from pytest_kernels.findings import SetupError
from pytest_kernels.process_tree import how_it_ended, kill_tree

State = TypeVar("State")
Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Crash:
    """What a task gives if its process ends."""

    how: str


class Workers(Generic[State]):
    """Each process enters `start()`, and passes its value to the functions that it runs."""

    def __init__(self, count: int, start: Callable[[], AbstractContextManager[State]]) -> None:
        self.count, self._start = count, start
        self._processes: dict[Connection, BaseProcess] = {}
        self._shared: list[tuple[Callable[[State, Any], object], Any]] = []

    def __enter__(self) -> Workers[State]:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        for connection, process in self._processes.items():
            if kind and process.pid:
                kill_tree(process.pid)
            connection.close()
        for process in self._processes.values():
            process.join()

    def share(self, function: Callable[[State, Task], object], value: Task) -> None:
        """Runs the function in every process, including those that start later."""
        self._shared.append((function, value))
        for connection in self._processes:
            connection.send((function, value, False))

    def map(
        self, function: Callable[[State, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | Crash]]:
        """Yields each task with its result, in the order in which they finish."""
        waiting, idle = deque(tasks), list(self._processes)
        running: dict[Any, Task] = {}
        while waiting or running:
            while waiting and len(running) < self.count:
                connection = idle.pop() if idle else self._fork()
                running[connection] = waiting.popleft()
                connection.send((function, running[connection], True))
            for ready in wait(list(running)):
                assert isinstance(ready, Connection)
                try:
                    result = ready.recv()
                    idle.append(ready)
                except (EOFError, ConnectionError):
                    process = self._processes.pop(ready)
                    process.join()
                    result = Crash(how_it_ended(process.exitcode or 0))
                if isinstance(result, Exception):
                    raise result
                yield running.pop(ready), result

    def _fork(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(theirs, [ours, *self._processes])
        )
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _serve(self, parent: Connection, inherited: Iterable[Connection]) -> None:
        for connection in inherited:
            connection.close()
        # The parent ends its workers after ctrl-C. A handler, unlike SIG_IGN, is not inherited by
        # the programs that tests start.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)
        try:
            with self._start() as state, contextlib.suppress(EOFError, ConnectionError):
                for function, value in self._shared:
                    function(state, value)
                while True:
                    function, value, is_awaited = parent.recv()
                    result = function(state, value)
                    if is_awaited:
                        parent.send(result)
        except (SetupError, OSError) as error:
            parent.send(error)
        except Exception:
            parent.send(RuntimeError(f"in a worker:\n{traceback.format_exc()}"))
