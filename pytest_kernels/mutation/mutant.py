"""A mutant, the file that it changes, and its verdict."""

from __future__ import annotations

import bisect
import codecs
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path


@dataclass(frozen=True, eq=False)
class SourceFile:
    """`text` has one character for each byte, so that its offsets are the compiler's."""

    path: Path
    text: str

    @staticmethod
    def read(path: Path) -> SourceFile:
        return SourceFile(path, path.read_bytes().decode("latin-1"))

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)

    def start_of(self, line: int) -> int:
        """The offset of a line, or the end of the text if there is no such line."""
        return self._line_starts[line - 1] if line <= len(self._line_starts) else len(self.text)


def readable(text: str) -> str:
    """Turns part of a `SourceFile` into what an editor shows."""
    data = text.encode("latin-1").removeprefix(codecs.BOM_UTF8)
    return data.decode("utf-8", "replace").replace("\r\n", "\n")


class Form(Enum):
    """How instrumented code encloses a site. Of two with one extent, the earlier is outside."""

    DECLARATION = "declaration"
    STATEMENT = "statement"
    # These are expressions. The value is the type to which every alternative is converted.
    VOID = "void"
    BOOL = "bool"
    VALUE = ""
    UNSIGNED = "unsigned"


@dataclass(frozen=True)
class Site:
    """An expression or a statement."""

    start: int
    end: int
    form: Form


@dataclass(frozen=True)
class Probe:
    """Records that `site` ran, or that it ran while the C++ expression `condition` held."""

    file: SourceFile
    site: Site
    condition: str = ""


@dataclass(frozen=True)
class Mutant:
    """Replaces the text from `start` to `end`."""

    file: SourceFile
    kind: str
    start: int
    end: int
    replacement: str
    # What the schemata switch at run time, or None if the mutant needs a build of its own.
    site: Site | None
    # It runs whenever the mutant does. It is None if the compiler may evaluate the code itself.
    probe: Probe | None
    # If set, the mutant is the same code as the original in an instance where this does not run.
    difference: Probe | None = None
    # A header that the replacement needs.
    header: str = ""

    @property
    def lines(self) -> range:
        return range(self.file.line_of(self.start), self.file.line_of(self.end - 1) + 1)

    def applied(self, start: int = 0, end: int | None = None) -> str:
        """The mutated form of the file's text from `start` to `end`."""
        text = self.file.text
        return text[start : self.start] + self.replacement + text[self.end : end]

    def changed_lines(self) -> tuple[str, str]:
        """The whole lines that the mutant touches, before and after."""
        start, end = map(self.file.start_of, (self.lines.start, self.lines.stop))
        return readable(self.file.text[start:end]), readable(self.applied(start, end))


class Status(str, Enum):
    """The values are those of the report's schema, which has none for `EQUIVALENT`."""

    KILLED = "Killed"
    TIMEOUT = "Timeout"
    SURVIVED = "Survived"
    NO_COVERAGE = "NoCoverage"
    COMPILE_ERROR = "CompileError"
    NO_VERDICT = "RuntimeError"
    MARKED = "Ignored"
    EQUIVALENT = "Equivalent"


DETECTED = (Status.KILLED, Status.TIMEOUT)
MISSED = (Status.SURVIVED, Status.NO_COVERAGE)


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: str = ""
    # The node id of the test that failed.
    killed_by: str = ""
    # The tests that reach a survivor, or None if that could not be measured.
    reached_by: Sequence[str] | None = None
