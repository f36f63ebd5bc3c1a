"""Measures what `--kernel-cov` adds to a run's CPU time, with an empty and a full build cache.

Any arguments go to pytest, in place of the two selections below.
"""

import sys
import tempfile

from measure import pytest, show

GEMM = "kernels/gemm/gemm_kernelspec.py"
SELECTIONS = {
    "three smoke suites": ["-m", "smoke", "kernels/attention", GEMM, "kernels/softmax"],
    # No guard ever fails at these sizes, so every launch also runs with probes.
    "large GEMMs": [
        *("-m", "smoke", GEMM, "-k", "alpha-1.1", "--kernel-set=dtype=fp32"),
        *(f"--kernel-set={axis}=512" for axis in "mnk"),
    ],
}


def seconds(selection: list[str], folder: str, *options: str) -> list[float]:
    """Those of a cold run and a warm one."""
    arguments = [*selection, f"--kernel-builddir={folder}/builds", "-pno:cacheprovider", *options]
    return [pytest(*arguments).cpu for _ in range(2)]


def compare(name: str, selection: list[str]) -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        plain = seconds(selection, one)
        measured = seconds(selection, other, "--kernel-cov", f"--kernel-cov-file={other}/data")
    for cache, without, with_coverage in zip(("cold", "warm"), plain, measured, strict=True):
        show(f"{name}, {cache}", without, "CPU s")
        show("  with --kernel-cov", with_coverage / without, "x", at_most=2.5)


if __name__ == "__main__":
    for each in ({"your selection": sys.argv[1:]} if sys.argv[1:] else SELECTIONS).items():
        compare(*each)
