"""Counts the misses and false alarms of the default bound, on ops as users write them.

Each file `own_ops/*_specs.py` is one set. A kernel's label is its axis `variant`, or else its
spec's name, and starts with `right_` or `wrong_`. Arguments go to pytest, such as `-k softmax`
or `--kernel-backend=nvidia`, and `--seeds=N` runs every kernel with N seeds.
"""

import functools
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from pytest_kernels import KernelFault
from pytest_kernels.plugin.collect.items import CaseItem
from pytest_kernels.plugin.session import RUN
from pytest_kernels.runtime.cases.runner import Runner

ROW = "{:<16}{:>6}{:>12}{:>8}{:>12}{:>14}"


class Scores:
    def __init__(self) -> None:
        # For each (set, spec, label, dtype): the first finding of each seed that rejects it.
        self.findings: defaultdict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
        self.seeds = range(0)

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        parser.addoption("--seeds", type=int, default=1, help="how many for each kernel")

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if isinstance(item, CaseItem):
                item.runtest = functools.partial(self.score, item)

    def score(self, item: CaseItem) -> None:
        run, case, spec = item.config.stash[RUN], item.case, item.runner.spec
        label = case.axes.get("variant", spec.name)
        found = self.findings[item.path.stem, spec.name, label, case.axes.get("dtype", "")]
        self.seeds = range(run.settings.seed, run.settings.seed + item.config.getoption("seeds"))
        for seed in set(self.seeds) - found.keys():
            try:
                with run.gpu_state(case.target, item) as state:
                    Runner(spec, run.settings.flags, seed).run(case, state)
            except KernelFault as fault:
                # Any other finding is a mistake in the benchmark, and says nothing of the bound.
                if fault.kind != "mismatch":
                    raise
                found[seed] = f"{item.name}, seed {seed}: {fault}"


def report(scores: Scores) -> bool:
    """Prints the figures, and returns whether every verdict was right."""
    seeds, mistakes = len(scores.seeds), []
    print(f"\nA run is one kernel in one dtype, with all its cases and one of {seeds} seeds.")
    print(ROW.format("set", "ops", "wrong runs", "misses", "right runs", "false alarms"))
    for name in sorted({key[0] for key in scores.findings}):
        own = {key: found for key, found in scores.findings.items() if key[0] == name}
        wrong = {
            key: seeds - len(found) for key, found in own.items() if key[2].startswith("wrong")
        }
        right = {key: found for key, found in own.items() if key not in wrong}
        ops = {key[1].removeprefix("right_").removeprefix("wrong_") for key in own}
        misses, alarms = sum(wrong.values()), sum(map(len, right.values()))
        print(ROW.format(name, len(ops), len(wrong) * seeds, misses, len(right) * seeds, alarms))
        mistakes += [
            f"missed on {count} seeds: {' '.join(key)}" for key, count in wrong.items() if count
        ]
        mistakes += [
            f"false alarm on {len(found)} seeds: {found[min(found)]}"
            for found in right.values()
            if found
        ]
    print("", *mistakes, sep="\n")
    print(f"no miss and no false alarm: {'MISSED' if mistakes else 'met'}")
    return not mistakes


def main() -> None:
    scores = Scores()
    folder = Path(__file__).resolve().with_name("own_ops")
    options = ["-q", "-okernel_files=*_specs.py", "-msmoke"]
    if pytest.main([str(folder), *options, *sys.argv[1:]], [scores]):
        sys.exit("some cases did not run, so there are no figures")
    sys.exit(not report(scores))


if __name__ == "__main__":
    main()
