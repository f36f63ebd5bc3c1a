"""Runs a compiler's process, and tells a crash from an error in the source."""

from __future__ import annotations

import errno
import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_kernels.build.toolchain import CompilerDied
from pytest_kernels.findings import SetupError
from pytest_kernels.process_tree import how_it_ended, kill_tree

# What a compiler driver or a shell prints when the compiler under it crashes or is killed.
_CRASH_MESSAGE = re.compile(
    r"^(?!.*:\d+:).*(unable to execute command|failed due to signal|Killed$|out of memory"
    r"|died with signal|PLEASE submit a bug report).*",
    re.MULTILINE,
)
_DIAGNOSTIC = re.compile(r":\d+:\d+: (fatal )?error: ")
_SHELL_SIGNAL_BASE = 128


def run(
    command: Sequence[str], folder: Path, timeout: float, environment: Mapping[str, str]
) -> tuple[bool, str]:
    """Runs the command, and returns whether it succeeded and all that it printed."""
    name = Path(command[0]).name
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from None
    with process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CompilerDied(f"{name} did not finish in {timeout:g} s") from None
        finally:
            if process.poll() is None:
                kill_tree(process.pid)
    if process.returncode:
        _raise_if_not_the_sources_fault(name, process.returncode, output)
    return process.returncode == 0, output


def _raise_if_not_the_sources_fault(name: str, status: int, output: str) -> None:
    number = -status if status < 0 else status - _SHELL_SIGNAL_BASE
    if number in signal.valid_signals():
        raise CompilerDied(f"{name} {how_it_ended(-number)}")
    # A real diagnostic quotes the source, which could contain any of the phrases sought below.
    if _DIAGNOSTIC.search(output):
        return
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in output:
            raise OSError(code, os.strerror(code))
    if "error in backend" not in output and (death := _CRASH_MESSAGE.search(output)):
        raise CompilerDied(f"{name} died: {death[0].strip()}")
