"""Saves, reports and judges a run's coverage, for pytest and for the commands."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from pytest_kernels.coverage.data import BRANCH, LINE, Count, Coverage, short_name
from pytest_kernels.coverage.options import HTML, LCOV, XML, CoverageOptions, Report
from pytest_kernels.findings import SetupError
from pytest_kernels.report import output_files
from pytest_kernels.report.coverage import cobertura, lcov, pages, terminal
from pytest_kernels.report.output_files import COVERAGE, require_replaceable, write_whole

_FORMATS = {LCOV: output_files.LCOV, XML: output_files.COBERTURA, HTML: output_files.COVERAGE_PAGE}


@dataclass
class Conclusion:
    lines: list[str] = field(default_factory=list)
    has_failed: bool = False

    def say(self, text: str) -> None:
        self.lines.append(f"kernels: {text}")

    def fail(self, text: str) -> None:
        self.say(f"error: {text}")
        self.has_failed = True


def require_destinations(options: CoverageOptions) -> None:
    """Raises OSError or SetupError if the run would end by replacing a file that is not ours."""
    for kind, path, _ in options.reports:
        if path:
            require_replaceable(path / pages.INDEX if kind == HTML else path, _FORMATS[kind])
        if path and path == options.data_file:
            raise SetupError(f"a report and the data file both name {path}; give each its own")
    if options.data_file:
        require_replaceable(options.data_file, COVERAGE)
        if options.appends:
            load(options.data_file, options.root, may_be_absent=True)


def load(path: Path, root: Path, may_be_absent: bool = False) -> Coverage:
    if may_be_absent and not (path.is_file() and path.stat().st_size):
        return Coverage()
    try:
        return Coverage.from_json(path.read_bytes(), root, path)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def conclude(coverage: Coverage, options: CoverageOptions) -> Conclusion:
    conclusion = Conclusion()
    if options.data_file:
        try:
            coverage = _save(coverage, options.data_file, options, conclusion)
        except (OSError, SetupError) as error:
            if options.needs_data_file:
                conclusion.fail(f"cannot write the coverage data {options.data_file}: {error}")
    coverage = coverage.without(options.omit, options.root)
    kinds = (LINE, BRANCH) if options.counts_branches else (LINE,)
    shown = [report for report in options.reports if not report.path]
    if shown and coverage.files:
        conclusion.lines += terminal.table(coverage, shown, kinds)
    for report in options.reports:
        try:
            _write(coverage, report, options.root, conclusion)
        except OSError as error:
            conclusion.fail(f"cannot write the coverage report {report.path}: {error}")
    for note in sorted(coverage.notes):
        conclusion.say(note)
    for path, reason in sorted(coverage.unmeasured):
        conclusion.say(f"{short_name(path, Path.cwd())} has code that is not measured: {reason}")
    if not coverage.files:
        conclusion.say("no device code was measured")
    if options.fail_under:
        _judge(coverage, options.fail_under, kinds, conclusion)
    return conclusion


def _save(new: Coverage, path: Path, options: CoverageOptions, conclusion: Conclusion) -> Coverage:
    if not options.appends:
        write_whole(path, new.to_json(options.root), COVERAGE)
        return new
    with _locked(path.parent):
        merged = load(path, options.root, may_be_absent=True)
        for file in merged.merge(new):
            conclusion.say(f"{file.name} has changed, so its earlier coverage is dropped")
        write_whole(path, merged.to_json(options.root), COVERAGE)
    return merged


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Runs that append at once take turns. Locking the folder leaves no lock file in a project."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # a network's file system may refuse
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write(coverage: Coverage, report: Report, root: Path, conclusion: Conclusion) -> None:
    kind, path, _ = report
    if path is None:
        return
    if kind == HTML:
        files = {path / name: text for name, text in pages.pages(coverage, root)}
    else:
        files = {path: lcov.text(coverage) if kind == LCOV else cobertura.text(coverage, root)}
    for file, text in files.items():
        write_whole(file, text.encode(errors="surrogateescape"), _FORMATS[kind])
    conclusion.say(f"wrote the {kind} coverage report {path}")


def _judge(
    coverage: Coverage, required: float, kinds: tuple[str, ...], conclusion: Conclusion
) -> None:
    count = Count.of(coverage.files.values(), *kinds)
    what = "lines and branches" if BRANCH in kinds else "lines"
    # Rounding down keeps a figure that fails from looking like the required one.
    percent = 10_000 * count.reached // max(count.total, 1) / 100
    figures = f"{percent:g}% of {what} ({count.reached} of {count.total})"
    if coverage.unmeasured:
        conclusion.fail(
            f"a coverage of {required:g}% is required, but some code is not measured;"
            " omit its files to accept that"
        )
    elif not count.total or 100 * count.reached < Fraction(str(required)) * count.total:
        conclusion.fail(f"required coverage of {required:g}% not reached: {figures}")
    else:
        conclusion.say(f"required coverage of {required:g}% reached: {figures}")
