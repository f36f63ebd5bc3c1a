"""`pytest-kernels coverage`: combines the data files of several runs, and reports on them."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.cli import coverage_arguments
from pytest_kernels.coverage.data import Coverage
from pytest_kernels.coverage.options import DATA_FILE
from pytest_kernels.findings import SetupError
from pytest_kernels.report.coverage import conclude, load


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.add_argument(
        "files",
        metavar="FILE",
        nargs="*",
        type=Path,
        default=[Path(DATA_FILE)],
        help=f"the data files to combine (default: {DATA_FILE})",
    )
    coverage_arguments.add(parser, "--", "write the combined data to this file")
    arguments = parser.parse_args(argv)
    options, combined = coverage_arguments.read(parser, arguments), Coverage()
    for file in arguments.files:
        if changed := combined.merge(load(file, options.root)):
            raise SetupError(
                f"{file} measured another text of {changed[0].name} than the files before it;"
                " combine only the runs of one revision"
            )
    conclusion = conclude(combined, options)
    for line in conclusion.lines:
        print(line)
    return int(conclusion.has_failed)
