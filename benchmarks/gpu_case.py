"""Compares a small warm case on a GPU with a parametrized test that only runs the numpy reference.

Each figure is the slope between a short run and a long one, which excludes start-up time.
Arguments, such as --kernel-backend=nvidia, go to pytest.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measure import ROOT, pytest, show

FEW, MANY, REPEATS = 200, 2200, 3
SPEC = """
from pytest_kernels import In, InOut, Kernel, Launch, Op, cdiv

saxpy = Kernel(
    op=Op(tensors=dict(x=In("n"), y=InOut("n")), reference=lambda alpha, x, y: alpha * x + y),
    source="saxpy.hip",
    entry="saxpy<float, 256, 1>",
    args="alpha, x, y, n",
    launch=lambda n: Launch(grid=cdiv(n, 256), block=256),
    smoke=dict(dtype="fp32", n=1000, alpha=[1 + i / 4096 for i in range({count})]),
)
"""
YARDSTICK = """
import numpy as np
import pytest

@pytest.mark.parametrize("alpha", [1 + i / 4096 for i in range({count})])
def test_reference(alpha):
    x, y = np.random.default_rng(0).standard_normal((2, 1000))
    alpha * x + y
"""


def seconds_a_case(file: Path, template: str, *options: str) -> float:
    walls = []
    for count in (FEW, MANY):
        file.write_text(template.format(count=count))
        runs = [pytest(file, *options, cwd=file.parent) for _ in range(REPEATS)]
        if f"{count} passed" not in runs[-1].output or "emulator" in runs[-1].output:
            sys.exit(f"the cases did not run on a GPU:\n{runs[-1].output[-1000:]}")
        walls.append(min(run.wall for run in runs))
    return (walls[1] - walls[0]) / (MANY - FEW)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(ROOT / "kernels/saxpy/saxpy.hip", folder)
        case = seconds_a_case(folder / "saxpy_kernelspec.py", SPEC, "-m", "smoke", *sys.argv[1:])
        yardstick = seconds_a_case(folder / "test_yardstick.py", YARDSTICK)
    show("a saxpy case of 1,000 elements, with isolation and checks", case * 1e3, "ms")
    show("an empty parametrized test, plus the numpy reference", yardstick * 1e3, "ms")
    show("ratio", case / yardstick, "x", at_most=3)


if __name__ == "__main__":
    main()
