"""What a run does with its coverage. pytest and the commands share these options."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_kernels.findings import suggest

DATA_FILE = ".kernel-coverage"
TERM, TERM_MISSING, LCOV, XML, HTML = "term", "term-missing", "lcov", "xml", "html"
# These differ from pytest-cov's, so that one run can write both.
_DEFAULT_PATHS = {LCOV: "kernel-coverage.lcov", XML: "kernel-coverage.xml", HTML: "kernel-htmlcov"}
_SKIP_COVERED = "skip-covered"


class Report(NamedTuple):
    kind: str
    # None for the terminal.
    path: Path | None = None
    skips_covered: bool = False


@dataclass(frozen=True)
class CoverageOptions:
    # Stored paths and patterns are relative to this folder.
    root: Path
    reports: Sequence[Report]
    fail_under: float | None
    # Whether the percentage that is shown and judged counts branches as well as lines.
    counts_branches: bool
    omit: Sequence[str]
    data_file: Path | None
    appends: bool = False
    # Whether a data file that cannot be written is an error. It is not if nobody asked for one.
    needs_data_file: bool = True


def read_reports(texts: Sequence[str], base: Path) -> list[Report]:
    """An empty text names no report, which turns off the default one."""
    reports = list(dict.fromkeys(_read_report(text, base) for text in texts if text))
    paths = [report.path for report in reports if report.path]
    if shared := next((path for path in paths if paths.count(path) > 1), None):
        raise ValueError(f"two reports name {shared}; give each its own")
    return reports


def _read_report(text: str, base: Path) -> Report:
    kind, _, rest = text.partition(":")
    if (kind := kind.strip().lower()) in _DEFAULT_PATHS:
        path = base / Path(rest or _DEFAULT_PATHS[kind]).expanduser()
        if path.exists() and path.is_dir() != (kind == HTML):
            found, wanted = (
                ("a directory", "a file") if path.is_dir() else ("a file", "a directory")
            )
            raise ValueError(f"{path} is {found}; name {wanted}")
        return Report(kind, path)
    if kind not in (TERM, TERM_MISSING):
        near = suggest(kind, [TERM, TERM_MISSING, *_DEFAULT_PATHS])
        raise ValueError(f"there is no report `{kind}`{near}")
    if rest not in ("", _SKIP_COVERED):
        raise ValueError(f"`{kind}` takes only `:{_SKIP_COVERED}`, not `:{rest}`")
    return Report(kind, skips_covered=bool(rest))


def read_fail_under(text: object, _: Path | None = None) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%?", str(text))
    if match is None or float(match[1]) > 100:
        raise ValueError(f"`{text}` is not a percentage from 0 to 100")
    return float(match[1])
