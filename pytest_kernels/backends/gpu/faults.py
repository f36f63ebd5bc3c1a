"""Turning the error of a failed launch into a finding."""

from __future__ import annotations

import os
import re
import signal

from pytest_kernels.backends.gpu.child import Died, TimedOut
from pytest_kernels.backends.gpu.driver import DriverError
from pytest_kernels.backends.protocol import Dispatch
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


def launch_error(
    error: DriverError, dispatch: Dispatch, stdout: str, stderr: str
) -> KernelFault | SetupError:
    request = dispatch.instance.request
    if isinstance(error, TimedOut):
        return KernelFault(
            "hang",
            f"hang: `{request.entry}` did not finish in {dispatch.timeout:g} s;"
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
