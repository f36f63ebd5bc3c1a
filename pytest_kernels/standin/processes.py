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
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_kernels import process_tree
from pytest_kernels.findings import SetupError

# A process that is stuck in a GPU's driver cannot be killed until that returns.
_EXIT_SECONDS = 10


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
