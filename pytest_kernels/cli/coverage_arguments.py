"""The options for coverage that `run` and `coverage` share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.findings import SetupError

if TYPE_CHECKING:
    from pytest_kernels.coverage.options import CoverageOptions

# Each option's name, metavar and help. One with no metavar takes no value.
_OPTIONS = (
    ("report", "KIND", "term, term-missing, lcov:FILE, xml:FILE or html:DIR; may be repeated"),
    ("fail-under", "PERCENT", "fail if the coverage is less than this"),
    ("branch", None, "count branches as well as lines in the percentage"),
    ("omit", "GLOB", "leave out the matching files; may be repeated"),
    ("file", "FILE", ""),
    ("append", None, "add to the data file instead of replacing it"),
)


def add(parser: argparse.ArgumentParser, prefix: str, file_help: str) -> list[str]:
    """Returns the options that take a value."""
    for name, metavar, description in _OPTIONS:
        flag, dest = prefix + name, f"cov_{name.replace('-', '_')}"
        if metavar:
            description = description or file_help
            parser.add_argument(flag, dest=dest, action="append", metavar=metavar, help=description)
        else:
            parser.add_argument(flag, dest=dest, action="store_true", help=description)
    return [prefix + name for name, metavar, _ in _OPTIONS if metavar]


def are_given(arguments: argparse.Namespace) -> bool:
    return any(value for name, value in vars(arguments).items() if name.startswith("cov"))


def read(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> CoverageOptions:
    from pytest_kernels.coverage import options
    from pytest_kernels.report.coverage import require_destinations

    root, limits = Path.cwd(), arguments.cov_fail_under
    default_file = [options.DATA_FILE] if arguments.cov_append else [""]
    data_file = (arguments.cov_file or default_file)[-1]
    try:
        read = options.CoverageOptions(
            root=root,
            reports=options.read_reports(arguments.cov_report or [options.TERM], root),
            fail_under=options.read_fail_under(limits[-1]) if limits else None,
            counts_branches=arguments.cov_branch,
            omit=arguments.cov_omit or (),
            data_file=root / data_file if data_file else None,
            appends=arguments.cov_append,
        )
        require_destinations(read)
    except (ValueError, OSError, SetupError) as error:
        parser.error(str(error))
    return read
