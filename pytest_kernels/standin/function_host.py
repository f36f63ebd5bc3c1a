"""Starts the processes in which host functions run. library/function_host.cpp is the other side."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

from pytest_kernels.emulator.program import pack, unpack
from pytest_kernels.findings import SetupError
from pytest_kernels.standin import framing
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.output import Output
from pytest_kernels.standin.processes import Process
from pytest_kernels.standin.session import Session
from pytest_kernels.standin.supervisor import Supervisor

_NUMBER = struct.Struct("<i")
# A process that uses less than this share of a core is taken to be waiting.
_IDLE_SHARE = 0.02
# How often its CPU time is read within one timeout.
_SAMPLES = 4


class Ended(Exception):
    """The process ended by itself. `status` is a `subprocess` return code."""

    def __init__(self, status: int) -> None:
        self.status = status


class Hung(Exception):
    pass


class FunctionHost:
    """Runs `loader` under the stand-in runtime, and has it fork one process at a time."""

    def __init__(self, loader: Path, emulation: Emulation) -> None:
        self.stdout, self.stderr = Output(), Output()
        self._status: int | None = None
        self._held = contextlib.ExitStack()
        self.supervisor = self._held.enter_context(Supervisor(emulation, is_quiet=True))
        self._control, theirs = socket.socketpair()
        self._held.enter_context(self._control)
        self._first_environment = self._environment = dict(os.environb)
        environment = self.supervisor.environment()
        self._preloading = {name.encode() for name, _ in environment.items() - os.environ.items()}
        with theirs:
            process = Process(
                [str(loader), str(theirs.fileno())],
                environment,
                stdin=subprocess.DEVNULL,
                stdout=self.stdout.descriptor,
                stderr=self.stderr.descriptor,
                pass_fds=[theirs.fileno()],
            )
        self._held.enter_context(process)
        self._fork()

    @property
    def session(self) -> Session:
        if self.supervisor.session_of(self._pid()) is None:
            self.ask("connect")
        session = self.supervisor.session_of(self._pid())
        assert session
        return session

    def changed_environment(self) -> list[tuple[bytes, bytes | None]]:
        """The variables that the process must set, or remove where the value is None."""
        known, now = self._environment, dict(os.environb)
        self._environment = now
        names = {name for name, _ in known.items() ^ now.items()} - self._preloading
        return [(name, now.get(name)) for name in names]

    def send(self, *request: object) -> None:
        """Sends a request that has no reply."""
        with contextlib.suppress(OSError):
            framing.send(self._socket, pack(request))

    def ask(self, *request: object, timeout: float | None = None) -> Any:
        """Raises the finding that stopped the process, or else Ended or Hung if it has no reply.

        The process hangs if it waits for `timeout` seconds, or computes for twice as long.
        """
        known = len(self.supervisor.stops)
        self.send(*request)
        self._await(timeout)
        try:
            reply = unpack(framing.receive(self._socket))
        except ConnectionError:
            self._await_status()
            reply = None
        for stop in self.supervisor.stops[known:]:
            raise stop.error
        if self._status is not None:
            raise Ended(self._status)
        return reply

    def renew(self) -> None:
        """Replaces the process with a new one."""
        self._kill()
        self._fork()

    def close(self) -> None:
        self._socket.close()
        self._held.close()

    def _fork(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._known_pid: int | None = None
        self._status = None
        self._environment = self._first_environment
        self.supervisor.forget_processes()
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(self._control, [b"\0"], [theirs.fileno()])

    def _pid(self) -> int:
        if self._known_pid is None:
            self._known_pid = self._number()
        return self._known_pid

    def _kill(self) -> None:
        self._socket.close()
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid(), signal.SIGKILL)
            self._await_status()

    def _await_status(self) -> None:
        if self._status is None:
            self._pid()  # it comes first
            self._status = self._number()

    def _number(self) -> int:
        """The next process id or status from the process that forks."""
        with contextlib.suppress(OSError):
            if data := self._control.recv(_NUMBER.size, socket.MSG_WAITALL):
                return int(_NUMBER.unpack(data)[0])
        raise SetupError(f"the process for host functions has ended\n{self.stderr.take()}".strip())

    def _await(self, timeout: float | None) -> None:
        samples, spent = [], 0.0
        while not self.supervisor.serve(self._socket.fileno(), timeout and timeout / _SAMPLES):
            assert timeout
            samples.append(_cpu_seconds(self._pid()))
            # A launch's threads together count as one core.
            spent += min(samples[-1] - samples[-2:][0], timeout / _SAMPLES)
            recent = samples[-1] - samples[-_SAMPLES:][0]
            is_idle = len(samples) >= _SAMPLES and recent < _IDLE_SHARE * timeout
            if is_idle or spent > 2 * timeout:
                raise Hung


def _cpu_seconds(pid: int) -> float:
    import psutil

    return float(sum(psutil.Process(pid).cpu_times()[:4]))
