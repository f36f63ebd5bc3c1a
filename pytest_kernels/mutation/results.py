"""Presents the verdicts: as diffs and a score, and in the mutation-testing-elements schema."""

from __future__ import annotations

import importlib.metadata
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_kernels.mutation.mutant import (
    DETECTED,
    MISSED,
    Mutant,
    SourceFile,
    Status,
    Verdict,
    readable,
)
from pytest_kernels.report.words import count

Verdicts = Mapping[Mutant, Verdict]

# Viewers colour a score by these. They are the schema's usual values.
_THRESHOLDS = {"high": 80, "low": 60}
_UNSCORED = {
    Status.EQUIVALENT: "compiled to the same code as the original",
    Status.MARKED: "marked as equivalent",
    Status.COMPILE_ERROR: "did not compile",
    Status.NO_VERDICT: "could not be emulated",
}


def score(verdicts: Verdicts) -> float | None:
    """The percentage that was killed, of the mutants that tests could have killed."""
    detected, missed = _scored(verdicts)
    return 100 * detected / (detected + missed) if detected + missed else None


def are_undecided(verdicts: Verdicts) -> bool:
    return any(verdict.status is Status.NO_VERDICT for verdict in verdicts.values())


def percent(value: float) -> str:
    """It rounds down, so that only a perfect score reads as 100%."""
    return f"{int(value * 10 + 1e-9) / 10:.1f}%"


def _scored(verdicts: Verdicts) -> tuple[int, int]:
    statuses = [verdict.status for verdict in verdicts.values()]
    return sum(map(DETECTED.__contains__, statuses)), sum(map(MISSED.__contains__, statuses))


def text(verdicts: Verdicts, notes: Sequence[str]) -> Iterator[str]:
    for mutant, verdict in verdicts.items():
        if verdict.status in (*MISSED, Status.NO_VERDICT):
            yield from ("", *_diff(mutant, verdict))
    by_file: dict[SourceFile, dict[Mutant, Verdict]] = defaultdict(dict)
    for mutant, verdict in verdicts.items():
        by_file[mutant.file][mutant] = verdict
    yield ""
    for file, own in by_file.items() if len(by_file) > 1 else ():
        yield f"{os.path.relpath(file.path)}: {_score_line(own)}"
    yield from notes
    counts = Counter(verdict.status for verdict in verdicts.values())
    if unscored := [f"{counts[each]:,} {why}" for each, why in _UNSCORED.items() if counts[each]]:
        yield f"not counted: {', '.join(unscored)}"
    parts = {
        "hung": counts[Status.TIMEOUT],
        "survived": counts[Status.SURVIVED],
        "not reached": counts[Status.NO_COVERAGE],
    }
    details = "".join(f", {number:,} {what}" for what, number in parts.items() if number)
    yield f"mutation score: {_score_line(verdicts)}{details}"


def _score_line(verdicts: Verdicts) -> str:
    value, (detected, missed) = score(verdicts), _scored(verdicts)
    if value is None:
        return "none, as there is no mutant to count"
    return f"{percent(value)}, {detected:,} of {count(detected + missed, 'mutant')} killed"


def _diff(mutant: Mutant, verdict: Verdict) -> Iterator[str]:
    name, line = os.path.relpath(mutant.file.path), mutant.lines.start
    word = "no verdict" if verdict.status is Status.NO_VERDICT else "survived"
    yield f"{word}: {name}:{line}, {mutant.kind}; {verdict.reason or _reach(verdict)}"
    before, after = (each.removesuffix("\n").split("\n") for each in mutant.changed_lines())
    yield from (f"--- a/{name}", f"+++ b/{name}")
    yield f"@@ -{line},{len(before)} +{line},{len(after)} @@"
    yield from (f"-{each}" for each in before)
    yield from (f"+{each}" for each in after)


def _reach(verdict: Verdict) -> str:
    if verdict.reached_by is None:
        return "whether a case reaches it could not be measured"
    return (
        f"reached by {count(len(verdict.reached_by), 'case')}"
        if verdict.reached_by
        else "no case reaches it"
    )


def document(verdicts: Verdicts, root: Path) -> dict[str, Any]:
    files: dict[str, Any] = {}
    tests: dict[str, dict[str, None]] = defaultdict(dict)
    for number, (mutant, verdict) in enumerate(verdicts.items(), 1):
        if verdict.status is Status.EQUIVALENT:
            continue
        file = mutant.file
        if (name := os.path.relpath(file.path, root)) not in files:
            files[name] = {"language": "cpp", "source": readable(file.text), "mutants": []}
        entry: dict[str, Any] = {
            "id": str(number),
            "mutatorName": mutant.kind,
            "location": {
                "start": _position(file, mutant.start),
                "end": _position(file, mutant.end),
            },
            "replacement": readable(mutant.replacement),
            "status": verdict.status.value,
        }
        killed_by = [verdict.killed_by] if verdict.killed_by else None
        known = {
            "statusReason": verdict.reason or None,
            "killedBy": killed_by,
            "coveredBy": verdict.reached_by,
        }
        entry |= {key: value for key, value in known.items() if value is not None}
        files[name]["mutants"].append(entry)
        for test in killed_by or verdict.reached_by or ():
            tests[test.partition("::")[0]][test] = None
    return {
        "framework": {
            "name": "pytest-kernels",
            "version": importlib.metadata.version("pytest-kernels"),
        },
        "schemaVersion": "1",
        "thresholds": _THRESHOLDS,
        "projectRoot": str(root),
        "files": files,
        "testFiles": {
            name: {"tests": [{"id": test, "name": test.partition("::")[2]} for test in own]}
            for name, own in tests.items()
        },
    }


def _position(file: SourceFile, offset: int) -> dict[str, int]:
    line = file.line_of(offset)
    return {"line": line, "column": len(readable(file.text[file.start_of(line) : offset])) + 1}
