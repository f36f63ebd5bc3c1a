"""The table of coverage that a run prints."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from pytest_kernels.coverage.data import BRANCH, LINE, Count, Coverage, FileCoverage, short_name
from pytest_kernels.coverage.options import TERM_MISSING, Report
from pytest_kernels.report.words import count

HEADINGS = ("Name", "Lines", "Miss", "Branches", "BrMiss", "BrCover", "Cover")


def figures(files: Collection[FileCoverage], kinds: Sequence[str] = (LINE,)) -> list[str]:
    lines, branches = Count.of(files, LINE), Count.of(files, BRANCH)
    numbers = lines.total, lines.missed, branches.total, branches.missed
    return list(map(str, (*numbers, branches if branches.total else "-", Count.of(files, *kinds))))


def table(coverage: Coverage, reports: Sequence[Report], kinds: Sequence[str]) -> Iterator[str]:
    """`kinds` are those of the items that the last column counts."""
    lists_missing = any(report.kind == TERM_MISSING for report in reports)
    skips_covered = any(report.skips_covered for report in reports)
    rows = [
        [short_name(path, Path.cwd()), *figures([file], kinds), _missing(file)]
        for path, file in coverage.files.items()
        if not skips_covered or Count.of([file], *kinds).missed
    ]
    total = ["TOTAL", *figures(coverage.files.values(), kinds), ""]
    everything = [[*HEADINGS, "Missing"], *rows, total]
    widths = [max(len(row[at]) for row in everything) for at in range(len(HEADINGS))]

    def line(row: Sequence[str]) -> str:
        cells = [cell.rjust(width) for cell, width in zip(row[1:-1], widths[1:], strict=True)]
        return "  ".join([row[0].ljust(widths[0]), *cells, row[-1] * lists_missing]).rstrip()

    heading, *lines = map(line, everything)
    rule = "-" * len(heading)
    yield from ("kernels: coverage of device code", heading, rule, *lines[:-1], rule, lines[-1])
    if skipped := len(coverage.files) - len(rows):
        yield f"{count(skipped, 'file')} skipped due to complete coverage."


def _missing(file: FileCoverage) -> str:
    """Runs of missed lines, and the outcomes that lines which did run never had."""
    lines = {item.line: hit for item, hit in file.of_kind(LINE)}
    parts = {
        (item.line, f"{item.line}->{item.name}")
        for item, hit in file.of_kind(BRANCH)
        if not hit and lines.get(item.line)
    }
    for is_reached, group in groupby(lines, lines.__getitem__):
        if not is_reached:
            first, *rest = group
            parts.add((first, f"{first}-{rest[-1]}" if rest else str(first)))
    return ", ".join(text for _, text in sorted(parts))
