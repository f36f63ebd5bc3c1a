"""Counts the misses and false alarms of the suites, and of two common tolerance rules.

The kernels are in checks/, and the method is in docs/tolerances.md. Arguments go to pytest: `-n 8`,
`-k gemm`, `--kernel-backend=nvidia`, and `--seeds=100` to run each correct kernel with 100 seeds.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from checks.rules import OURS, RULES
from measure import show

HERE = Path(__file__).resolve().parent
METHOD = """
Every kernel runs the smoke tier, and those about large offsets and batches run those cases too.
A kernel counts once for each of its dtypes. A rule rejects it if it rejects any of its cases.
The peers judge the same outputs against the same fp64 reference, rounded to the output's type,
with NaN equal to NaN and integers exact. With "random inputs" they get the same sizes,
strides and scalars on random data; with "all inputs", its hard inputs too.
"""


class Scores:
    def __init__(self) -> None:
        # For each (kernel, dtype): the rules that reject it, and its first finding.
        self.rejecting: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self.findings: dict[tuple[str, str], str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            kernel, dtype, rules, findings = dict(report.user_properties)["score"]
            self.rejecting[kernel, dtype].update(rules)
            for finding in findings:
                self.findings.setdefault((kernel, dtype), finding)

    def kind(self, prefix: str) -> dict[tuple[str, str], set[str]]:
        return {key: rules for key, rules in self.rejecting.items() if f"::{prefix}" in key[0]}


def report(scores: Scores) -> bool:
    """Prints the figures, and returns whether the plugin's check made no mistake."""
    wrong, right = scores.kind("wrong"), scores.kind("right")
    print(METHOD)
    for name, instances in (("wrong", wrong), ("right", right)):
        show(f"{name} kernels", len({kernel for kernel, _ in instances}), "")
        show("  in all their dtypes", len(instances), "")
    print(f"\n{'rule':<36} {'misses':>8} {'false alarms':>14}")
    for rule in RULES:
        misses = sum(rule not in rules for rules in wrong.values())
        print(f"{rule:<36} {misses:>8} {sum(rule in rules for rules in right.values()):>14}")
    mistakes = [f"missed: {' '.join(key)}" for key, rules in wrong.items() if OURS not in rules]
    mistakes += [f"false alarm: {scores.findings[key]}" for key in right if OURS in right[key]]
    print("", *sorted(mistakes), sep="\n")
    print(f"no miss and no false alarm: {'MISSED' if mistakes else 'met'}")
    return not mistakes


def main() -> None:
    # xdist's workers must also be able to import the scoring plugin.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))
    scores = Scores()
    options = [
        "-q",
        "-pchecks.scoring",
        "-okernel_files=families.py",
        "-msmoke or (large and extended)",
    ]
    status = pytest.main([str(HERE / "checks"), *options, *sys.argv[1:]], [scores])
    if status:
        sys.exit("some cases did not run, so there are no figures")
    sys.exit(not report(scores))


if __name__ == "__main__":
    main()
