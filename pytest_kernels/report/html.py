"""`--kernel-html`: the run's report, with the page's own style and script, in one file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any


def page(report: Mapping[str, Any]) -> str:
    def part(name: str) -> str:
        return (files(__package__) / "page" / name).read_text(encoding="utf-8")

    # Escaping `<` stops a user's text from closing the <script> element that holds the data.
    data = json.dumps(report, separators=(",", ":")).replace("<", "\\u003c")
    return Template(part("page.html")).substitute(
        style=part("page.css"), script=part("page.js"), data=data
    )
