"""Runs a command whose output is a terminal."""

import contextlib
import fcntl
import os
import pty
import subprocess
import termios


def on_a_terminal(command):
    """What the command, which must succeed, wrote to its controlling terminal."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        command,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # how Linux ends a terminal's output
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    assert process.wait() == 0, output
    return output.decode()
