"""The results of one test as plain data. docs/reports.md gives the format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pytest_kernels.check.excess import excess
from pytest_kernels.check.formats import Array
from pytest_kernels.check.mismatch import Comparison
from pytest_kernels.check.picture import picture
from pytest_kernels.cxx.lines import source_lines
from pytest_kernels.findings import KernelFault, SourceLine
from pytest_kernels.runtime.measurements import Measurements
from pytest_kernels.spec.metrics import METRICS

_MAP_CELLS = 96
# A heat map cell's level is the number of these thresholds that its worst ratio of error to
# bound exceeds. Level 5 and above means that the cell has a wrong element.
_LEVELS = (0, 0.25, 0.5, 0.75, 1, 4, 64, 1024, 1e6)
_CONTEXT_LINES = 2
_LONGEST_MESSAGE = 8000


def finding(error: BaseException) -> dict[str, Any]:
    lines = error.lines if isinstance(error, KernelFault) else ()
    return {
        "kind": error.kind if isinstance(error, KernelFault) else type(error).__name__,
        "message": str(error)[:_LONGEST_MESSAGE],
        "lines": [_cited(line, _CONTEXT_LINES) for line in dict.fromkeys(lines)],
    }


def measurements(measurements: Measurements) -> dict[str, Any]:
    metrics = measurements.metrics()
    worst = {
        name: [{**_cited(line, 0), "count": count} for line, count in lines]
        for name in metrics
        if METRICS[name].is_counter and (lines := measurements.worst_lines(name))
    }
    kernels = [{"entry": entry, **resources} for entry, resources in measurements.kernels()]
    return {**metrics, "kernels": kernels, "worst_lines": worst} if kernels else {}


def output(comparison: Comparison) -> dict[str, Any]:
    ratios = excess(comparison)
    with np.errstate(all="ignore"):
        errors = np.abs(comparison.actual.astype(float) - comparison.expected.astype(float))
    worst, wrong = float(ratios.max(initial=0)), int(np.count_nonzero(ratios > 1))
    return {
        "name": comparison.name,
        "shape": list(ratios.shape),
        "wrong": wrong,
        "max_error": float(np.max(errors, initial=0, where=np.isfinite(errors))),
        "error_over_bound": worst if np.isfinite(worst) else None,
        "map": _heat_map(ratios, comparison) if wrong else None,
    }


def _heat_map(ratios: Array, comparison: Comparison) -> dict[str, Any]:
    shown = picture(ratios, _MAP_CELLS, _MAP_CELLS)
    tile = [None, None, *(comparison.tile or ())][-2:]
    return {
        "rows": ["".join(map(str, row)) for row in np.searchsorted(_LEVELS, shown.highest)],
        "cell": list(shown.cell),
        "tile": [extent and int(extent) for extent in tile],
        "index": list(shown.index),
    }


def _cited(at: SourceLine, context: int) -> dict[str, Any]:
    lines = [] if at.function else [line.rstrip() for line in source_lines(at.path)]
    text = f"{at.function}  {at.instruction}".strip() or "".join(lines[at.line - 1 : at.line])
    cited = {"path": at.path, "line": at.line, "text": text}
    if context:
        cited["before"] = lines[max(at.line - 1 - context, 0) : at.line - 1]
        cited["after"] = lines[at.line : at.line + context]
    return cited


def properties(value: object, name: str = "kernel") -> Iterator[tuple[str, str]]:
    """Flattens a record into JUnit properties, without heat maps and context lines."""
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, each in value.items():
            if key not in ("map", "before", "after"):
                yield from properties(each, f"{name}.{key}")
    elif value not in (None, []):
        yield name, value if isinstance(value, str) else json.dumps(value)
