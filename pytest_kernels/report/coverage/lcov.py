"""Coverage as an lcov tracefile, which genhtml and most services read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pytest_kernels.coverage.data import BRANCH, FUNCTION, LINE, Count, Coverage, FileCoverage

_SECOND_OUTCOMES = ("false", "else", "default")


def text(coverage: Coverage) -> str:
    records = (line for path, file in coverage.files.items() for line in _record(path, file))
    return "\n".join(["TN:pytest_kernels", *records, ""])


def _record(path: Path, file: FileCoverage) -> Iterator[str]:
    yield f"SF:{path}"
    functions = file.of_kind(FUNCTION)
    uses = Counter(item.name for item, _ in functions)
    for item, hit in functions:
        # lcov tells functions apart by name alone.
        is_unique = uses[item.name] == 1 and not item.column
        name = item.name.replace(",", " comma") + ("" if is_unique else f"@{item.line}")
        name += f":{item.column}" if item.column else ""
        yield from (f"FN:{item.line},{name}", f"FNDA:{hit:d},{name}")
    yield from _totals(file, FUNCTION, "FN")
    lines = {item.line: hit for item, hit in file.of_kind(LINE)}
    for item, hit in file.of_kind(BRANCH):
        # A branch is numbered by its column, so that every shard numbers it alike.
        taken = int(hit) if lines.get(item.line) else "-"
        yield f"BRDA:{item.line},{item.column},{item.name in _SECOND_OUTCOMES:d},{taken}"
    yield from _totals(file, BRANCH, "BR")
    yield from (f"DA:{line},{hit:d}" for line, hit in lines.items())
    yield from (*_totals(file, LINE, "L"), "end_of_record")


def _totals(file: FileCoverage, kind: str, prefix: str) -> tuple[str, str]:
    count = Count.of([file], kind)
    return f"{prefix}F:{count.total}", f"{prefix}H:{count.reached}"
