"""Starts a user's program so that none of its processes can outlive this one.

The program's parent is a reaper (`process_tree.py`), which adopts its orphans. The reaper kills
them all when the program ends, and when its socket to this process closes, for whatever reason.
"""

from __future__ import annotations

import contextlib
import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_kernels import process_tree
from pytest_kernels.findings import SetupError

# A process that is stuck in a GPU's driver cannot be killed until that returns.
_EXIT_SECONDS = 10
_KEPT_BYTES = 1 << 20


class Ending(NamedTuple):
    # As in `subprocess`, -N means that signal N ended the program.
    status: int
    # The names of the processes that had to be killed.
    killed: Sequence[str]


def left_running(killed: Sequence[str]) -> str:
    names = ", ".join(sorted(set(killed)))
    return f"these processes were still running when the program ended, and were killed: {names}"


class Process:
    """A running program and its descendants. Leaving the `with` block kills those that are left.

    `fileno()` becomes readable once they have all ended. A stream that is None is inherited. The
    program gets the descriptors in `pass_fds`, or every inheritable one if that is None.
    """

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        folder: Path | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
        pass_fds: Sequence[int] | None = (),
    ) -> None:
        self._ending: Ending | None = None
        self._control, theirs = socket.socketpair()
        with theirs:
            theirs.set_inheritable(pass_fds is None)
            self._reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", process_tree.__file__, str(theirs.fileno())],
                cwd=folder,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                close_fds=pass_fds is not None,
                pass_fds=() if pass_fds is None else (theirs.fileno(), *pass_fds),
            )
        try:
            self._control.sendall(marshal.dumps(([*command], {**environment})))
            if (answer := self._control.recv(1)) != b"\0":
                raise SetupError(f"cannot run {command[0]}: {_reason(answer, command[0])}")
        except BaseException:
            self.end()
            raise

    def fileno(self) -> int:
        return self._control.fileno()

    def interrupt(self, number: int) -> None:
        """Sends the program a signal, or none for 0, and kills it unless it then ends soon."""
        with contextlib.suppress(OSError):
            self._control.send(bytes([number]))

    def end(self) -> Ending:
        """Kills whatever is still running, and says how the program ended."""
        if self._ending is None:
            self._ending = Ending(-signal.SIGKILL, ())
            self._control.settimeout(_EXIT_SECONDS)
            answer = b""
            with self._control, contextlib.suppress(TimeoutError):
                self._control.shutdown(socket.SHUT_WR)
                # The socket is reset if the reaper ends with a signal's number unread.
                with contextlib.suppress(ConnectionResetError):
                    while piece := self._control.recv(1 << 16):
                        answer += piece
                self._reaper.wait()
            with contextlib.suppress(EOFError, ValueError):
                self._ending = Ending(*marshal.loads(answer))
        return self._ending

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()


def _reason(answer: bytes, program: str) -> str:
    if not answer:
        return "the process that starts it died"
    if answer[0] == errno.ENOENT and Path(program).is_file():
        return "its interpreter or dynamic loader does not exist"
    return os.strerror(answer[0])


class Capture:
    """Keeps the start and the end of what is written to `descriptor`, however much that is."""

    def __init__(self) -> None:
        source, self.descriptor = os.pipe()
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._omitted = 0
        self._reader = threading.Thread(target=self._read, args=(source,), daemon=True)
        self._reader.start()

    def finish(self) -> str:
        """Closes `descriptor` and returns the text. Call it once the writers have ended."""
        os.close(self.descriptor)
        self._reader.join(_EXIT_SECONDS)
        gap = f"\n[{self._omitted:,} bytes are left out]\n" if self._omitted else ""
        return b"".join([self._head, gap.encode(), *self._tail]).decode(errors="replace")

    def _read(self, source: int) -> None:
        in_tail = 0
        while piece := os.read(source, 1 << 16):
            if len(self._head) < _KEPT_BYTES:
                self._head += piece
                continue
            self._tail.append(piece)
            in_tail += len(piece)
            while in_tail > _KEPT_BYTES:
                dropped = len(self._tail.popleft())
                in_tail -= dropped
                self._omitted += dropped
        os.close(source)
