"""Counts the false alarms of `--kernel-explore`, and the wrong kernels that only it rejects.

The first argument is a folder of kernels: `exploration`, `own_ops` or `checks`. The others go to
pytest, such as `--kernel-explore=30`, `--kernel-seed=1` or `-k right_`.
"""

import functools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from pytest_kernels import KernelFault
from pytest_kernels.plugin.collect.items import CaseItem

SPEC_FILES = {"exploration": "*_specs.py", "own_ops": "*_specs.py", "checks": "families.py"}


class Scores:
    def __init__(self) -> None:
        # For each (spec, label, dtype): the first finding of a listed and of an explored case.
        self.findings: defaultdict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
        # The explored cases of right kernels, by their kind of inputs.
        self.inputs: Counter[str] = Counter()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if isinstance(item, CaseItem):
                item.runtest = functools.partial(self.score, item, item.runtest)

    def score(self, item: CaseItem, run) -> None:
        axes, name = item.case.axes, item.runner.spec.name
        label = axes.get("variant", name)
        found = self.findings[name, label, axes.get("dtype", "")]
        # A kernel's listed cases run first, and its first finding settles it.
        if found:
            return
        try:
            run()
        except KernelFault as fault:
            found["explored" if item.explorer else "listed"] = f"{item.name}: {fault}"
        if item.explorer and label.startswith("right"):
            self.inputs[item.case.hard_inputs[0]] += 1


def report(scores: Scores) -> bool:
    """Prints the figures, and returns whether exploration failed no right kernel."""
    right = {key: found for key, found in scores.findings.items() if key[1].startswith("right")}
    wrong = {key: found for key, found in scores.findings.items() if key not in right}
    alarms = [found["explored"] for found in right.values() if "explored" in found]
    caught = [found["explored"] for found in wrong.values() if "explored" in found]
    missed = [" ".join(key) for key, found in wrong.items() if not found]
    print("", *(f"only exploration rejects {each.splitlines()[0]}" for each in caught), sep="\n")
    print(*(f"missed: {each}" for each in missed), sep="\n")
    print(*(f"false alarm: {each}" for each in alarms), sep="\n")
    print(f"{len(right)} right instances, {scores.inputs.total()} explored cases: {scores.inputs}")
    print(f"{len(wrong)} wrong instances, {len(caught) + len(missed)} pass their listed cases")
    print(f"exploration rejects {len(caught)} of those, and {len(alarms)} right instances")
    print(f"no false alarm: {'MISSED' if alarms else 'met'}")
    return not alarms


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in SPEC_FILES:
        sys.exit(__doc__)
    scores, (folder, *others) = Scores(), sys.argv[1:]
    options = ["-q", f"-okernel_files={SPEC_FILES[folder]}", "-msmoke", "--kernel-explore=14"]
    if pytest.main([str(Path(__file__).resolve().with_name(folder)), *options, *others], [scores]):
        sys.exit("some cases did not run, so there are no figures")
    sys.exit(not report(scores))


if __name__ == "__main__":
    main()
