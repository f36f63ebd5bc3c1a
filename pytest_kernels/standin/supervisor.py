"""Serves the stand-in runtimes of a program and of its child processes."""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.emulator.program import pack
from pytest_kernels.findings import BuildError, KernelFault, NotEmulated, SetupError, Waiver
from pytest_kernels.standin import framing
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.modules import Modules
from pytest_kernels.standin.preload import preloading
from pytest_kernels.standin.session import Session

# The exit statuses of a process that has a finding, and of one that cannot be built or emulated.
FINDING, NO_VERDICT = 99, 98
_CREDENTIALS = struct.Struct("iII")
# An answer is a list of two items, and this is the encoding of its start when the first is 0.
_SUCCESS = b"\x92\x00"

Error = KernelFault | NotEmulated | SetupError | BuildError


@dataclass(frozen=True)
class Stop:
    """Why a process was ended."""

    error: Error
    # The name of its executable, what it printed, and the `file_identity` of where it printed that.
    program: str
    message: str
    stderr: tuple[int, int] | None


def file_identity(pid: int, descriptor: int) -> tuple[int, int] | None:
    """A value that is equal for two descriptors of one file, pipe or terminal."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/fd/{descriptor}").stat()
        return status.st_dev, status.st_ino
    return None


class Supervisor:
    """A process that has a finding prints it on its own stderr, unless `is_quiet`."""

    def __init__(self, emulation: Emulation, is_quiet: bool = False) -> None:
        self.stops: list[Stop] = []
        self._emulation, self._is_quiet = emulation, is_quiet
        self._modules = Modules(emulation)
        self._sessions: list[Session] = []
        # A socket in the abstract namespace leaves no file, however this process ends.
        self._name = f"pytest-kernels-{os.urandom(12).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self._name}")
        self._listener.listen(socket.SOMAXCONN)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        for key in self._selector.get_map().values():
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()

    @property
    def errors(self) -> list[Error]:
        return [stop.error for stop in self.stops]

    @property
    def processes(self) -> int:
        """How many processes have called the runtime."""
        return len(self._sessions)

    @property
    def waived(self) -> set[Waiver]:
        return {waiver for session in self._sessions for waiver in session.responder.waived}

    @property
    def notes(self) -> set[str]:
        return {note for session in self._sessions for note in session.responder.notes}

    def environment(self) -> dict[str, str]:
        return preloading(os.environ, self._name)

    def configure(self, emulation: Emulation) -> None:
        """Changes the settings for what follows, and forgets which waivers were used."""
        self._emulation = self._modules.emulation = emulation
        for session in self._sessions:
            session.configure(emulation)

    def session_of(self, pid: int) -> Session | None:
        return next((session for session in self._sessions if session.client.pid == pid), None)

    def forget_processes(self) -> None:
        """Drops all that is known of processes that have ended, but keeps their lowered kernels."""
        for key in list(self._selector.get_map().values()):
            if key.data:
                assert isinstance(key.fileobj, socket.socket)
                self._selector.unregister(key.fileobj)
                key.fileobj.close()
        self._sessions.clear()
        self.stops.clear()
        self._modules.trim()

    def serve(self, until: int, timeout: float | None = None) -> bool:
        """Answers until the descriptor `until` is readable. Returns False if the time is up first.

        The time that answers take, such as that of lowering a kernel, does not count.
        """
        self._selector.register(until, selectors.EVENT_READ)
        try:
            while timeout is None or timeout > 0:
                started = time.monotonic()
                ready = [key for key, _ in self._selector.select(timeout)]
                if timeout is not None:
                    timeout -= time.monotonic() - started
                for key in ready:
                    if key.fileobj is self._listener:
                        self._accept()
                    elif isinstance(key.fileobj, socket.socket):
                        self._answer(key.fileobj, key.data)
                if any(key.fd == until for key in ready):
                    return True
            return False
        finally:
            self._selector.unregister(until)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        pid, user, _ = _CREDENTIALS.unpack(credentials)
        # Any user may connect to an abstract socket.
        if user != os.geteuid():
            connection.close()
            return
        session = Session(pid, self._emulation, self._modules, self._sessions)
        self._selector.register(connection, selectors.EVENT_READ, session)

    def _answer(self, connection: socket.socket, session: Session) -> None:
        try:
            framing.send(connection, self._answer_to(framing.receive(connection), session))
        except ConnectionError:
            self._selector.unregister(connection)
            connection.close()
            session.is_connected = False
            self._report_unread_errors(session)

    def _report_unread_errors(self, session: Session) -> None:
        """A process that ends by `_exit`, `exec` or a signal cannot report these itself."""
        try:
            for thread in list(session.responder.failed_launches):
                session.responder.unread_error(thread)
        except KernelFault as error:
            self.stops.append(Stop(error, session.client.executable.name, _message(error), None))

    def _answer_to(self, question: bytes, session: Session) -> bytes:
        try:
            return _SUCCESS + session.answer(question)
        except (KernelFault, NotEmulated, SetupError, BuildError) as error:
            is_finding, message = isinstance(error, KernelFault), _message(error)
            session.responder.failed_launches.clear()
            stderr = None if self._is_quiet else file_identity(session.client.pid, 2)
            self.stops.append(Stop(error, session.client.executable.name, message, stderr))
            return pack([FINDING if is_finding else NO_VERDICT, "" if self._is_quiet else message])


def _message(error: Error) -> str:
    label = f"[{error.kind}] " if isinstance(error, KernelFault) else ""
    return f"pytest-kernels: {label}{error}\n"
