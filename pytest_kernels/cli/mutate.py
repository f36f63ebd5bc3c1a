"""`pytest-kernels mutate`: puts bugs into the kernels, and shows those that the tests miss."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.cli import project
from pytest_kernels.mutation import results
from pytest_kernels.mutation.changes import Changes
from pytest_kernels.mutation.progress import Progress
from pytest_kernels.plugin.runtest.mutation import MutationRun
from pytest_kernels.report.output_files import MUTATION_REPORT, require_replaceable, write_whole


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    parser.usage = (
        "%(prog)s [--json FILE] [--fail-under N] [--since REV] [--restart] [pytest's arguments]"
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="write a mutation-testing-elements report"
    )
    parser.add_argument(
        "--fail-under", type=_percentage, metavar="N", help="fail if the score is under N percent"
    )
    parser.add_argument(
        "--since", metavar="REV", help="mutate only the lines changed since this git revision"
    )
    parser.add_argument(
        "--restart", action="store_true", help="ignore the verdicts of an earlier run"
    )
    options, arguments = parser.parse_known_args(argv)
    report = options.json and options.json.absolute()
    if report:
        require_replaceable(report, MUTATION_REPORT)
    changes = Changes(options.since, Path.cwd()) if options.since is not None else None
    run = MutationRun(Progress(sys.stderr), changes, resumes=not options.restart)
    found = project.ask(
        run.run, ["--kernel-backend=emulator", "--kernel-no-cov", "-s", *arguments], runner=run
    )
    print(*results.text(found.verdicts, found.notes), sep="\n", flush=True)
    if report:
        document = results.document(found.verdicts, run.root)
        write_whole(report, f"{json.dumps(document, indent=1)}\n".encode(), MUTATION_REPORT)
    score = results.score(found.verdicts)
    if options.fail_under is None:
        return 0
    if score is None:
        problem = "no mutant could be judged" if results.are_undecided(found.verdicts) else ""
    elif score < options.fail_under:
        problem = f"the score, {results.percent(score)}, is under {options.fail_under:g}%"
    else:
        problem = ""
    if problem:
        print(f"{parser.prog}: {problem}", file=sys.stderr)
    return int(bool(problem))


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) <= 100:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"`{text}` is not a percentage from 0 to 100")
