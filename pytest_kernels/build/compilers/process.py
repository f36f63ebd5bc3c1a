"""Runs a compiler's process, and tells a crash from an error in the source."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pytest_kernels import process_tree
from pytest_kernels.build.toolchain import CompilerDied, CompilerHung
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
# Compilers make many small allocations. With these settings they take a quarter of the page faults.
_ALLOCATOR = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608:glibc.malloc.tcache_count=1000"
_LIMIT = "in pytest, a greater --kernel-timeout gives it more"


def run(
    command: Sequence[str],
    folder: Path,
    timeout: float,
    environment: Mapping[str, str],
    temporary: Path | None = None,
) -> tuple[bool, str]:
    """Runs the command, and returns whether it succeeded and all that it printed.

    If this process is killed meanwhile, so is the command, and the folder `temporary` is removed.
    """
    name = Path(command[0]).name
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"GLIBC_TUNABLES": _ALLOCATOR, **os.environ, **environment},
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
            with _killed_if_orphaned(process.pid, temporary):
                output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CompilerHung(f"{name} did not finish in {timeout:g} s; {_LIMIT}") from None
        finally:
            if process.poll() is None:
                kill_tree(process.pid)
    if process.returncode:
        _raise_if_not_the_sources_fault(name, process.returncode, output)
    return process.returncode == 0, output


@contextlib.contextmanager
def _killed_if_orphaned(pid: int, temporary: Path | None) -> Iterator[None]:
    # A shell waits for a pipe from this process to close, because it costs far less than Python.
    script = 'read line; "$@"; [ -z "$0" ] || rm -rf -- "$0"'
    kill = [sys.executable, "-I", "-S", process_tree.__file__, "--kill", str(pid)]
    with subprocess.Popen(
        ["/bin/sh", "-c", script, temporary or "", *kill],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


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
