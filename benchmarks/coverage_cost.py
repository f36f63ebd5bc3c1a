"""Measures what `--kernel-cov` adds to a run's CPU time, with an empty and a full build cache.

Any arguments go to pytest, in place of the default selection.
"""

import sys
import tempfile

from measure import pytest, show

SELECTION = ["-m", "smoke", "kernels"]


def seconds(selection: list[str], folder: str, *options: str) -> list[float]:
    """Those of a cold run and a warm one."""
    arguments = [*selection, f"--kernel-builddir={folder}/builds", "-pno:cacheprovider", *options]
    return [pytest(*arguments).cpu for _ in range(2)]


def main(selection: list[str]) -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        plain = seconds(selection, one)
        measured = seconds(selection, other, "--kernel-cov", f"--kernel-cov-file={other}/data")
    for name, without, with_coverage in zip(("cold", "warm"), plain, measured, strict=True):
        show(f"a {name} run", without, "CPU s")
        show("  with --kernel-cov", with_coverage / without, "x", at_most=2.5)


if __name__ == "__main__":
    main(sys.argv[1:] or SELECTION)
