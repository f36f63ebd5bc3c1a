"""Coverage as web pages: an index, and each file's text with its lines marked."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from pytest_kernels.coverage.data import (
    BRANCH,
    LINE,
    Coverage,
    FileCoverage,
    short_name,
    text_digest,
)
from pytest_kernels.report.coverage.terminal import HEADINGS, figures

INDEX = "index.html"

_PAGE = """\
<!doctype html>
<!-- pytest-kernels coverage -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 15px system-ui, sans-serif; }}
table {{ border-collapse: collapse; margin: 1em 0; }}
th, td {{ padding: 0 .6em; text-align: right; }}
.name, .code, .why {{ text-align: left; }}
.code {{ font: 13px/1.5 ui-monospace, monospace; white-space: pre; }}
.covered {{ background: #0a02; }}
.missed {{ background: #f004; }}
.partial {{ background: #fc05; }}
:target {{ outline: 2px solid; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def pages(coverage: Coverage, root: Path) -> Iterator[tuple[str, str]]:
    """Each page's name and text."""
    rows = []
    for path, file in coverage.files.items():
        name = short_name(path, root)
        unique = hashlib.sha256(os.fsencode(name)).hexdigest()[:8]
        page = f"{re.sub(r'[^A-Za-z0-9]', '_', path.name)[:100]}_{unique}.html"
        rows.append(_row(f'<a href="{page}">{escape(name)}</a>', figures([file])))
        back = f'<p><a href="{INDEX}">All files</a></p>'
        summary = _table([_row(escape(name), figures([file]))])
        yield page, _PAGE.format(title=escape(name), body=back + summary + _listing(path, file))
    remarks = [
        *(f"{short_name(path, root)} is not measured: {why}" for path, why in coverage.unmeasured),
        *coverage.notes,
    ]
    body = _table([*rows, _row("Total", figures(coverage.files.values()))])
    body += "".join(f"<p>{escape(remark)}</p>\n" for remark in sorted(remarks))
    yield INDEX, _PAGE.format(title="Coverage of device code", body=body)


def _row(name: str, cells: Iterable[str], tag: str = "td") -> str:
    rest = "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)
    return f'<tr><{tag} class="name">{name}</{tag}>{rest}</tr>\n'


def _table(rows: Iterable[str]) -> str:
    return f"<table>\n{_row(HEADINGS[0], HEADINGS[1:], 'th')}{''.join(rows)}</table>\n"


def _listing(path: Path, file: FileCoverage) -> str:
    content = path.read_bytes() if path.is_file() else b""
    if text_digest(content) != file.digest:
        return "<p>This file is missing, or has changed since it was measured.</p>"
    lines = {item.line: hit for item, hit in file.of_kind(LINE)}
    never = defaultdict(list)
    for item, hit in file.of_kind(BRANCH):
        if not hit and lines.get(item.line):
            never[item.line].append(f"never {item.name} at column {item.column}")
    rows = []
    for number, code in enumerate(content.splitlines(), 1):
        state = {True: "covered", False: "missed", None: ""}[lines.get(number)]
        why = "; ".join(never[number]) or ("missed" if state == "missed" else "")
        rows.append(
            f'<tr id="L{number}" class="{"partial" if never[number] else state}">'
            f'<td><a href="#L{number}">{number}</a></td>'
            f'<td class="code">{escape(code.decode("utf-8-sig", "replace"))}</td>'
            f'<td class="why">{escape(why)}</td></tr>\n'
        )
    return f"<table>\n{''.join(rows)}</table>"
