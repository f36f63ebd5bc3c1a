"""The command line of `run`."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from pytest_kernels import cpu_share
from pytest_kernels.cli import coverage_arguments
from pytest_kernels.device import levels
from pytest_kernels.device.archs import DEFAULT_ARCH
from pytest_kernels.findings import SpecError, read_waiver
from pytest_kernels.report.output_files import RUN_REPORT, require_replaceable
from pytest_kernels.standin.supervisor import FINDING, NO_VERDICT

T = TypeVar("T")

DEFAULT_TIMEOUT = 600.0


def parse(
    parser: argparse.ArgumentParser, argv: Sequence[str]
) -> tuple[argparse.Namespace, list[str]]:
    """Returns our options, and the program's arguments, which argparse never sees."""
    parser.usage = "%(prog)s [OPTIONS] FILE [ARGS…]"
    parser.epilog = (
        f"The exit status is {FINDING} after a finding, {NO_VERDICT} if the program could not be"
        " built or emulated, and otherwise the program's own."
    )
    parser.add_argument("file", metavar="FILE", help="an executable, a command or a source")
    valued: list[str] = []

    def add(name: str, metavar: str, description: str, **more: Any) -> None:
        valued.append(name)
        parser.add_argument(name, metavar=metavar, help=description, **more)

    add(
        "--arch",
        "ARCH",
        f"the GPU to emulate (default: the program's, or {DEFAULT_ARCH}, or sm_80 for CUDA)",
    )
    add(
        "--level",
        "|".join(levels.NAMES),
        "whether to run IR or AMD machine code (default: auto)",
        type=str.lower,
        choices=levels.NAMES,
        default=levels.AUTO,
    )
    add(
        "--flags",
        "FLAGS",
        "compiler and linker flags for a source; may be repeated",
        type=_argument(shlex.split),
        action="extend",
        default=[],
    )
    add(
        "--allow",
        "KIND[@FILE:LINE]",
        "waive a kind of finding, everywhere or at one line; may be repeated",
        type=_argument(lambda text: read_waiver(text, "it")),
        action="append",
        default=[],
    )
    add("--json", "FILE", "write the findings as JSON", type=_argument(_report_path))
    add(
        "--timeout",
        "SECONDS",
        f"the time limit for one launch (default: {DEFAULT_TIMEOUT:g})",
        type=_argument(_seconds),
        default=DEFAULT_TIMEOUT,
    )
    add(
        "--threads",
        "N|auto",
        "the CPU threads that emulate launches"
        f" (default: ${cpu_share.THREADS_VARIABLE}, else auto, which is one for each core)",
        type=_argument(cpu_share.read_threads),
        default=argparse.SUPPRESS,
    )
    add("--hipcc", "PATH", "the compiler for AMD targets (default: $HIPCC, else hipcc on PATH)")
    add("--nvcc", "PATH", "the compiler for NVIDIA targets (default: $NVCC, else nvcc on PATH)")
    add("--builddir", "DIR", "where builds are kept (default: ~/.cache/pytest-kernels)", type=Path)
    parser.add_argument("--cov", action="store_true", help="report the coverage of device code")
    valued += coverage_arguments.add(parser, "--cov-", "write the coverage data to this file")

    own, words = [], iter(argv)
    for word in words:
        # Joined with `=`, a value may start with a dash, as flags do.
        own.append("=".join([word, *islice(words, 1)]) if word in valued else word)
        if word == "--" or not word.startswith("-"):
            own += islice(words, word == "--")
            break
    options = parser.parse_args(own)
    try:
        options.threads = options.threads if "threads" in options else cpu_share.default_threads()
    except ValueError as error:
        parser.error(str(error))
    return options, list(words)


def _argument(read: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return read(text)
        except (OSError, SpecError, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise ValueError(f"`{text}` is not a positive number of seconds")


def _report_path(text: str) -> Path:
    require_replaceable(Path(text), RUN_REPORT)
    return Path(text)
