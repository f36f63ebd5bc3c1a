"""The report of a whole run, which `--kernel-json` writes and `--kernel-html` shows."""

from __future__ import annotations

import importlib.metadata
import platform
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
from typing import Any

from pytest_kernels.runtime.measurements import spelt

FORMAT, VERSION = "pytest-kernels-report", 1
# The columns of `--kernel-measure`.
_COLUMNS = {
    "vgprs": "VGPRs",
    "sgprs": "SGPRs",
    "spills": "spills",
    "lds_bytes": "LDS",
    "occupancy": "occupancy",
    "instructions": "instructions",
    "lane_utilization": "lanes",
    "global_bytes": "bytes",
    "coalescing": "coalescing",
    "bank_conflicts": "conflicts",
    "mfma": "MFMA",
    "median_us": "GPU µs",
    "spread_us": "± µs",
    "gb_per_s": "GB/s",
    "tflop_per_s": "TFLOP/s",
}

Record = Mapping[str, Any]


def host() -> dict[str, str]:
    return {"os": platform.platform(), "python": platform.python_version()}


def document(records: Iterable[Record]) -> dict[str, Any]:
    """Builds the report. Each environment is listed once, and cases refer to it by index."""
    environments: list[Record] = []
    cases = []
    for record in sorted(records, key=lambda record: record["order"]):
        environment = record["environment"]
        if environment and environment not in environments:
            environments.append(environment)
        case = {key: value for key, value in record.items() if key != "order"}
        cases.append(case | {"environment": environment and environments.index(environment)})
    return {
        "format": FORMAT,
        "version": VERSION,
        "pytest_kernels": importlib.metadata.version("pytest-kernels"),
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "environments": environments,
        "cases": cases,
    }


def table(cases: Iterable[Record]) -> Iterator[str]:
    rows = [
        (case["nodeid"].partition("::")[2], {**measured, **measured.get("time", {})})
        for case in cases
        if (measured := case["measurements"])
    ]
    shown = [name for name in _COLUMNS if any(name in figures for _, figures in rows)]
    lines = [[*(_COLUMNS[name] for name in shown), ""]] if rows else []
    for test, figures in rows:
        lines.append([*(spelt(figures[n]) if n in figures else "-" for n in shown), test])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for *cells, test in lines:
        yield "  ".join(["", *map(str.rjust, cells, widths), test]).rstrip()
