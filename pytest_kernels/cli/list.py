"""`pytest-kernels list`: prints the cases, instances and generated units of a selection."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_kernels.cli import project
from pytest_kernels.plugin.collect.listing import listing
from pytest_kernels.report.words import count


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.usage = "%(prog)s [--json] [--brief] [pytest's arguments]"
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--brief", action="store_true", help="print one line for each spec and tier"
    )
    options, selection = parser.parse_known_args(argv)
    document = project.ask(lambda session: listing(session, options.brief), selection)
    if options.json:
        print(json.dumps(document, indent=1))
    else:
        print(*(_groups if options.brief else _everything)(document), sep="\n")
    for error in document["errors"]:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
    return int(bool(document["errors"]))


def _groups(document: Mapping[str, Any]) -> Iterator[str]:
    return (f"{group['name']}: {count(group['cases'], 'case')}" for group in document["groups"])


def _everything(document: Mapping[str, Any]) -> Iterator[str]:
    cases, instances, units = (document[part] for part in ("cases", "instances", "units"))
    yield count(len(cases), "case")
    for case in cases:
        yield f"  {case['nodeid']}" + (f"  (skipped: {case['skip']})" if case["skip"] else "")
    yield count(len(instances), "instance")
    for each in instances:
        defines = (f"-D{name}={value}" for name, value in each["defines"].items())
        yield "  " + " ".join(
            [each["entry"] or "the program", "in", _source_and_arch(each), *each["flags"], *defines]
        )
    yield count(len(units), "generated unit")
    for unit in units:
        size = count(len(unit["instances"]), "instance")
        yield f"  {_source_and_arch(unit)}: {size}, {unit['built']} built"
        yield from (f"    {file}" for file in unit["files"])


def _source_and_arch(built: Mapping[str, Any]) -> str:
    return f"{os.path.relpath(built['source'])} for {built['arch']}"
