"""The errors that users see. Each message is complete without a traceback."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

KINDS = (
    "mismatch",
    "unwritten-output",
    "input-modified",
    "out-of-bounds",
    "use-after-free",
    "bad-pointer",
    "misaligned",
    "uninitialized",
    "race",
    "missing-wait",
    "barrier-divergence",
    "hang",
    "trap",
    "bad-launch",
    "budget",
    "regression",
)


@dataclass(frozen=True)
class SourceLine:
    """A line of the user's code. `path` is absolute."""

    path: str
    line: int
    # Set only for code without line tables. `path` is then the binary, and `line` is 0.
    function: str = ""
    instruction: str = ""

    def __str__(self) -> str:
        name = self.path.rpartition("/")[2]
        return f"{self.function} in {name}" if self.function else f"{name}:{self.line}"


class KernelFault(AssertionError):
    """A finding: the kernel is wrong. `kind` is one of `KINDS`; `lines` are those it cites."""

    def __init__(self, kind: str, message: str, lines: Iterable[SourceLine] = ()) -> None:
        super().__init__(message)
        self.kind = kind
        self.lines = tuple(lines)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.kind, str(self), self.lines)


class ProgramFailed(AssertionError):
    """A program failed by its own account: by an assertion, its exit status, a crash or a hang."""


class BuildError(Exception):
    """An instance did not compile."""


class NotEmulated(Exception):
    """The kernel executed something that the emulator does not model."""


class SpecError(Exception):
    """A spec or a test misuses the API."""


class SetupError(Exception):
    """A compiler, back end or build directory that the run needs is absent or unusable."""


class TooCostly(SetupError):
    """The back end lacks the memory or the speed for a launch, so the kernel got no verdict."""


@dataclass(frozen=True)
class Waiver:
    """One key of `allow=`: a kind of finding, everywhere or at one line."""

    kind: str
    file: str | None = None
    line: int | None = None

    def names(self, at: SourceLine) -> bool:
        return at.line == self.line and f"/{at.path}".endswith(f"/{self.file}")

    def __str__(self) -> str:
        return self.kind if self.file is None else f"{self.kind}@{self.file}:{self.line}"


def read_waiver(key: str, subject: str) -> Waiver:
    """Reads `KIND` or `KIND@FILE:LINE`. `subject` starts the message of an error."""
    kind, at, place = key.partition("@")
    if kind not in KINDS:
        raise SpecError(
            f"{subject} names `{kind}`, which is not a kind of finding{suggest(kind, KINDS)}"
        )
    if not at:
        return Waiver(kind)
    match = re.fullmatch(r"(?:\.{1,2}/)*(.+):([0-9]+)", place)
    if not match:
        raise SpecError(f"{subject} names `{key}`; to waive one line, write `{kind}@file.hip:65`")
    return Waiver(kind, match[1], int(match[2]))


def covering_waivers(
    waivers: Iterable[Waiver], kind: str, lines: Sequence[SourceLine] | None
) -> set[Waiver]:
    """The waivers that cover a finding which cites `lines`.

    `lines` is None where the back end cannot tell the line. Every waiver of the kind then counts.
    """
    return {
        waiver
        for waiver in waivers
        if waiver.kind == kind
        and (waiver.file is None or lines is None or any(map(waiver.names, lines)))
    }


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name: the closest name, or else the choices."""
    import difflib  # imported here, since pytest loads this module in every project

    names = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), names, n=1)
    if near:
        return f"; did you mean `{names[near[0]]}`?"
    return f"; choose from {', '.join(sorted(names.values()))}" if names else ""
