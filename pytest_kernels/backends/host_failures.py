"""Words the ways in which a host function can fail, alike on every back end."""

from __future__ import annotations

import re
import signal

from pytest_kernels.findings import KernelFault

# What libstdc++ and libc++ print for an exception that nothing catches.
_EXCEPTION = re.compile(
    r"terminate called after throwing an instance of '(.*)'\n(?:  what\(\):  ((?s:.*)))?"
    r"|terminating (?:with|due to) uncaught exception of type (\S+)(?:: ((?s:.*)))?"
)
_SHOWN_LINES = 4


def ended(function: str, status: int, stderr: str) -> KernelFault:
    """`status` is the return code of the function's process, as in `subprocess`."""
    how = f"called `exit({status})`"
    if thrown := status == -signal.SIGABRT and _EXCEPTION.search(stderr):
        what = (thrown[2] or thrown[4] or "").strip()
        how, stderr = f"threw `{thrown[1] or thrown[3]}`" + (f": {what}" if what else ""), ""
    elif status == -signal.SIGABRT:
        how = "aborted"
    elif status < 0:
        how = f"crashed with signal {-status} ({signal.strsignal(-status)})"
    lines = stderr.strip().splitlines()[-_SHOWN_LINES:]
    return KernelFault("trap", "\n  ".join([f"trap: the host function `{function}` {how}", *lines]))


def hung(function: str, seconds: float) -> KernelFault:
    return KernelFault(
        "hang",
        f"hang: the host function `{function}` did not finish in {seconds:g} s;"
        " --kernel-timeout sets the limit",
    )


def returned_error(function: str, name: str, code: int) -> KernelFault:
    return KernelFault("bad-launch", f"bad-launch: `{function}` returned {name} ({code})")
