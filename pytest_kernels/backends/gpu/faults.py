"""Turning the error of a failed launch into a finding."""

from __future__ import annotations

import os
import re
import signal

from pytest_kernels.backends import host_failures
from pytest_kernels.backends.gpu.child import Died, TimedOut
from pytest_kernels.backends.gpu.driver import DriverError
from pytest_kernels.backends.protocol import HostCall
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import KernelFault, SetupError, SourceLine

_ASSERTION = re.compile(r"^(.+?):(\d+): .*[Aa]ssertion .* failed", re.MULTILINE)
# ROCm reports the cause of a fault only on stderr, and then aborts.
_STDERR_PATTERNS = {
    "out-of-bounds": re.compile(
        r"Memory access fault|HSA_STATUS_ERROR_MEMORY_(APERTURE_VIOLATION|FAULT)"
    ),
    "hang": re.compile(r"HW Exception.*GPU Hang"),
    "trap": re.compile(r"HSA_STATUS_ERROR_(EXCEPTION|ILLEGAL_INSTRUCTION)"),
    "bad-launch": re.compile(r"HSA_STATUS_ERROR_(OUT_OF_RESOURCES|INVALID_ALLOCATION)"),
}
_SHOWN_LINES = 4


def call_error(
    error: DriverError, call: HostCall, stdout: str, stderr: str
) -> KernelFault | SetupError:
    """The host code is to blame if its process ended, and ROCm did not name a kernel's fault."""
    request = call.function.request
    if isinstance(error, TimedOut):
        return host_failures.hung(request.entry, call.timeout)
    if isinstance(error, Died) and not any(p.search(stderr) for p in _STDERR_PATTERNS.values()):
        return host_failures.ended(request.entry, error.status, stderr)
    return launch_error(error, request, call.timeout, stdout, stderr)


def launch_error(
    error: DriverError, request: Request, timeout: float, stdout: str, stderr: str
) -> KernelFault | SetupError:
    if isinstance(error, TimedOut):
        return KernelFault(
            "hang",
            f"hang: `{request.entry}` did not finish in {timeout:g} s;"
            " --kernel-timeout sets the limit",
        )
    said = next((kind for kind, words in _STDERR_PATTERNS.items() if words.search(stderr)), None)
    aborted = isinstance(error, Died) and error.status == -signal.SIGABRT
    kind = said or error.kind or ("trap" if aborted else None)
    if kind is None:
        return setup_error(error, stderr)
    # Older HIP headers print a failed assertion to stdout.
    if kind == "trap" and (assertion := _ASSERTION.search(f"{stderr}\n{stdout}")):
        at = SourceLine(os.path.normpath(request.folder / assertion[1]), int(assertion[2]))
        headline = f"trap in `{request.entry}`: an assertion failed at {at}"
        return KernelFault("trap", f"{headline}\n  {assertion[0]}", [at])
    preposition = "of" if kind == "bad-launch" else "in"
    return KernelFault(kind, f"{kind} {preposition} `{request.entry}`: {error}{_tail(stderr)}")


def setup_error(error: DriverError, printed: str) -> SetupError:
    return SetupError(f"{error}{_tail(printed)}")


def _tail(printed: str) -> str:
    return "".join(f"\n  {line}" for line in printed.strip().splitlines()[-_SHOWN_LINES:])
