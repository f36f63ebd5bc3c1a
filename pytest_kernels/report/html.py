"""`--kernel-html`: the run's report, with the page's own style and script, in one file.

The page gets a short row for each case, from which it draws its list at once. The cases' details
are compressed in groups, which it unpacks as they are needed.
"""

from __future__ import annotations

import base64
import gzip
import json
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

Record = Mapping[str, Any]

# The cases in a group of details. The first group is not compressed.
_GROUP = 250
# The figures in the page's list.
_COLUMNS = (
    *("error", "vgprs", "spills", "lds_bytes", "bank_conflicts"),
    *("median_us", "gb_per_s", "tflop_per_s"),
)
# The page draws a heat map in place of the one in a mismatch's text.
_TEXT_MAP = re.compile(r"^  map .*\n( +\d* [.+#]+\n)+", re.MULTILINE)
_NONE = "\N{EN DASH}"


def page(report: Record) -> str:
    def part(name: str) -> str:
        return (files(__package__) / "page" / name).read_text(encoding="utf-8")

    # Escaping `<` stops a user's text from closing the <script> element that holds the data.
    data = _compact(_Packer().pack(report)).replace("<", "\\u003c")
    return Template(part("page.html")).substitute(
        style=part("page.css"), script=part("page.js"), data=data
    )


class _Packer:
    def __init__(self) -> None:
        # The values that many cases have, such as a line of source, and the index of each.
        self._shared: dict[tuple[tuple[str, Any], ...], int] = {}

    def pack(self, report: Record) -> dict[str, Any]:
        cases = sorted(report["cases"], key=lambda case: case["verdict"] not in ("failed", "error"))
        figures = [_figures(case) for case in cases]
        columns = [name for name in _COLUMNS if any(name in each for each in figures)]
        groups = [
            [*map(self._details, cases[start : start + _GROUP])]
            for start in range(0, len(cases), _GROUP)
        ]
        return {
            "created": report["created"],
            "environments": report["environments"],
            "columns": columns,
            "rows": [
                [*start, *(_rounded(own.get(name)) for name in columns)]
                for start, own in zip(self._row_starts(cases), figures, strict=True)
            ],
            "group": _GROUP,
            "details": [*groups[:1], *map(_compressed, groups[1:])],
            "shared": [*map(dict, self._shared)],
        }

    def _index(self, value: Record) -> int:
        return self._shared.setdefault(tuple(value.items()), len(self._shared))

    def _row_starts(self, cases: Sequence[Record]) -> Iterator[tuple[int, str, int]]:
        """Yields how much of each id the one before has too, the rest of it, and its labels."""
        previous = ""
        for case in cases:
            nodeid, axes = case["nodeid"], case["axes"]
            dtypes = (value for axis, value in axes.items() if axis.endswith("_dtype"))
            labels = {
                "verdict": case["verdict"],
                "kind": case["findings"][0]["kind"] if case["findings"] else None,
                "spec": case["spec"],
                "tier": case["tier"] or _NONE,
                "dtype": str(axes.get("dtype", next(dtypes, _NONE))),
                "tile": str(axes.get("tile", axes.get("block", _NONE))),
            }
            shared = os.path.commonprefix([previous, nodeid])  # noqa: RUF071
            # JavaScript counts a string in UTF-16 units.
            units = len(shared.encode("utf-16-le", "surrogatepass")) // 2
            yield units, nodeid[len(shared) :], self._index(labels)
            previous = nodeid

    def _details(self, case: Record) -> dict[str, Any]:
        measured = dict(case["measurements"])
        kernels, worst = measured.pop("kernels", []), measured.pop("worst_lines", {})
        return {
            "reason": case["reason"],
            "waived": case["waived"],
            "findings": [
                {**each, "message": _TEXT_MAP.sub("", each["message"])}
                if each["kind"] == "mismatch"
                else each
                for each in case["findings"]
            ],
            "outputs": [each for each in case["outputs"] if each["map"]],
            "measurements": {
                **{name: _rounded(value) for name, value in measured.items()},
                "kernels": [*map(self._index, kernels)],
                "worst_lines": {name: [*map(self._line, worst[name])] for name in worst},
            },
        }

    def _line(self, line: Record) -> tuple[int, int]:
        return line["count"], self._index({key: line[key] for key in ("path", "line", "text")})


def _figures(case: Record) -> dict[str, Any]:
    figures = {**case["measurements"], **case["measurements"].get("time", {})}
    if ratios := [each["error_over_bound"] for each in case["outputs"]]:
        figures["error"] = "Infinity" if None in ratios else max(ratios)
    return figures


def _rounded(value: Any) -> Any:
    """The page shows three digits of a fraction."""
    is_fraction = isinstance(value, float) and math.isfinite(value) and not value.is_integer()
    return float(f"{value:.4g}") if is_fraction else value


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _compressed(value: object) -> str:
    return base64.b64encode(gzip.compress(_compact(value).encode(), 6, mtime=0)).decode()
