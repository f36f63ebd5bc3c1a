"""The worker's side of the child process. Steps are queued and sent in few messages."""

from __future__ import annotations

import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_kernels.backends.gpu.driver import DriverError
from pytest_kernels.backends.gpu.waiting import is_ready
from pytest_kernels.process_tree import how_it_ended
from pytest_kernels.standin.output import Output

# The size of the staging area, the shared memory that all copies pass through.
STAGING_BYTES = 16 << 20
# The timeout for every step except a launch. Starting a driver can be slow with many GPUs.
_REPLY_SECONDS = 300.0
_EXIT_SECONDS = 10
# The current directory is removed from sys.path, so that the user's files cannot shadow modules.
_START = (
    "import sys; sys.path = [*filter(None, sys.path), sys.argv[1]];"
    "from pytest_kernels.backends.gpu.server import main; main(*sys.argv[2:])"
)


class Died(DriverError):
    """The child process ended unexpectedly. `status` is a `subprocess` return code."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the process that drives the GPU {how_it_ended(status)}")
        self.status = status


class TimedOut(DriverError):
    pass


class Child:
    """Any method that sends the queue may raise DriverError. `alive` says if the child survived."""

    def __init__(self, driver: str) -> None:
        self.alive = True
        self.stdout, self.stderr = Output(), Output()
        staging = os.memfd_create("staging")
        os.ftruncate(staging, STAGING_BYTES)
        self._staging = memoryview(mmap.mmap(staging, 0))
        liveness, requests, replies = os.pipe(), os.pipe(), os.pipe()
        theirs = (liveness[0], staging, requests[0], replies[1])
        self._liveness = os.fdopen(liveness[1], "wb", buffering=0)
        self._requests = os.fdopen(requests[1], "wb", buffering=0)
        self._replies = os.fdopen(replies[0], "rb")
        home = str(Path(__file__).parents[3])
        try:
            # `-u` also unbuffers C's stdout, so what a kernel printed survives an abort.
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, home, driver, *map(str, theirs)],
                stdin=subprocess.DEVNULL,
                stdout=self.stdout.descriptor,
                stderr=self.stderr.descriptor,
                pass_fds=theirs,
                start_new_session=True,
            )
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._poller = select.poll()
        self._poller.register(self._replies, select.POLLIN)
        self._steps: list[list[Any]] = []
        self._receivers: list[tuple[Callable[[memoryview], None], memoryview]] = []
        self._staged = 0
        # The direction and end address of the last step, if it is a copy that can be extended.
        self._copy_end: tuple[str, int] | None = None

    def queue(self, *step: Any) -> None:
        """Queues a step: the name of a method of `Server`, followed by its arguments."""
        self._steps.append(list(step))
        self._copy_end = None

    def call(self, *step: Any, timeout: float = _REPLY_SECONDS) -> Any:
        """Sends the queue, then this step, and returns its result."""
        self._finish_copies()
        self.queue(*step)
        return self._send(timeout)

    def send(self) -> None:
        self._finish_copies()
        self._send(_REPLY_SECONDS)

    def upload(self, address: int, data: Any, pooled: bool = False) -> None:
        """Queues a copy of the bytes in `data`. Adjacent `pooled` copies are merged into one."""
        for start in range(0, len(data), STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            self._copy("upload", address + start, len(piece), pooled)[:] = piece

    def download(
        self, address: int, size: int, receive: Callable[[memoryview], None], pooled: bool = False
    ) -> None:
        """Queues a copy. `receive` gets the data after the queue is sent, and must not keep it."""
        view = self._copy("download", address, size, pooled)
        self._receivers.append((receive, view))

    def fetch(self, address: int, size: int) -> bytearray:
        data = bytearray()
        for start in range(0, size, STAGING_BYTES):
            self.download(address + start, min(STAGING_BYTES, size - start), data.extend)
        self.send()
        return data

    def has_room(self, size: int) -> bool:
        return self._staged + size <= STAGING_BYTES

    def _finish_copies(self) -> None:
        if self._staged and self._steps[-1] != ["wait"]:
            self.queue("wait")

    def _send(self, timeout: float) -> Any:
        steps, receivers = self._steps, self._receivers
        self._steps, self._receivers, self._staged = [], [], 0
        try:
            result, failure = self._exchange(steps, timeout) if steps else (None, None)
        except BaseException:
            # Ctrl-C also kills the child, whose reply would be mistaken for the next request's.
            self.kill()
            raise
        if failure:
            raise DriverError(*failure)
        for receive, view in receivers:
            receive(view)
        return result

    def kill(self) -> None:
        self.alive = False
        self._process.kill()
        for pipe in (self._liveness, self._requests, self._replies):
            pipe.close()
        self._status()

    def _status(self) -> int:
        try:
            return self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            # The process is stuck in the operating system's GPU driver, and dies when that returns.
            return -signal.SIGKILL

    def _copy(self, direction: str, address: int, size: int, pooled: bool) -> memoryview:
        if not self.has_room(size):
            self.send()
        at = self._staged
        # Only pooled copies are merged: a driver refuses a copy that spans two device variables.
        if pooled and self._steps and self._copy_end == (direction, address):
            self._steps[-1][3] += size
        else:
            self.queue(direction, address, at, size)
        self._copy_end = (direction, address + size) if pooled else None
        self._staged += size
        return self._staging[at : at + size]

    def _exchange(self, steps: list[list[Any]], timeout: float) -> Any:
        try:
            request = memoryview(pickle.dumps(steps))
            while request:
                request = request[self._requests.write(request) :]
            if not is_ready(self._poller, timeout):
                raise TimedOut(f"the GPU did not respond within {timeout:g} s")
            return pickle.load(self._replies)
        except (BrokenPipeError, EOFError):
            raise Died(self._status()) from None
