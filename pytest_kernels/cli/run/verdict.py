"""The outcome of `run`: its exit status, its lines on stderr and its JSON report."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, field

from pytest_kernels.findings import KernelFault
from pytest_kernels.standin.supervisor import FINDING, NO_VERDICT

LABEL = "pytest-kernels run"


@dataclass
class Verdict:
    # What `run` exits with if nothing below overrides it.
    status: int = 0
    # Each finding or other error, and the name of the process that had it, if any.
    errors: list[tuple[Exception, str | None]] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # How many processes called the runtime.
    processes: int = 0

    @property
    def exit_status(self) -> int:
        if any(isinstance(error, KernelFault) for error, _ in self.errors):
            return FINDING
        return NO_VERDICT if self.errors else self.status

    def note(self, text: str) -> None:
        self.notes.append(text)
        say(text)

    def fail(self, error: Exception) -> None:
        self.errors.append((error, None))
        say(f"error: {error}")


def say(text: str) -> None:
    write_errors(f"{LABEL}: {text}\n")


def write_errors(text: str) -> None:
    # The exit status must be right even if nobody reads stderr.
    with contextlib.suppress(OSError):
        os.write(2, text.encode(errors="backslashreplace"))


def document(verdict: Verdict) -> bytes:
    findings, errors = [], []
    for error, program in verdict.errors:
        common = {"message": str(error), "program": program}
        if isinstance(error, KernelFault):
            lines = [{"path": at.path, "line": at.line} for at in dict.fromkeys(error.lines)]
            findings.append({"kind": error.kind, **common, "lines": lines})
        else:
            errors.append({"kind": type(error).__name__, **common})
    document = {
        "format": "pytest-kernels-run",
        "version": 1,
        "status": verdict.exit_status,
        "processes": verdict.processes,
        "findings": findings,
        "errors": errors,
        "waived": verdict.waived,
        "notes": verdict.notes,
    }
    return f"{json.dumps(document, indent=1)}\n".encode()
