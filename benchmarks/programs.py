"""What `pytest-kernels run` costs: its start, a launch, and many live allocations."""

import sys
import tempfile
from pathlib import Path

from measure import Usage, run, show

LAUNCHES, ALLOCATIONS, REPEATS = 10_000, 100_000, 7


def show_run(name: str, usage: Usage, at_most: float = 0) -> None:
    show(name, usage.wall, "s", at_most=at_most)
    show("  in CPU time", usage.cpu, "s")


def main(builddir: str) -> None:
    def emulate(*command: object) -> Usage:
        return run(sys.executable, "-m", "pytest_kernels", "run", "--builddir", builddir, *command)

    def median(*command: object) -> Usage:
        runs = sorted((emulate(*command) for _ in range(REPEATS)), key=lambda usage: usage.wall)
        return runs[REPEATS // 2]

    source = Path(__file__).with_suffix(".hip")
    executable = emulate(source, "path", 0).output.strip()
    show_run("the first run of an executable with one launch", emulate(executable, "start", 0))
    show_run("a later run", median(executable, "start", 0), at_most=0.5)
    show_run("a later run of its source", median(source, "start", 0), at_most=0.5)
    launches = median(executable, "launches", LAUNCHES)
    show("an empty launch", float(launches.output) / LAUNCHES * 1e6, "µs", at_most=50)
    show_run(f"a whole run of {LAUNCHES:,} launches", launches, at_most=1)
    for mode, name in (
        ("managed", "a launch on managed memory, and a wait for it"),
        ("steps", "a host access beside bytes that a device is using"),
    ):
        show(name, float(median(executable, mode, LAUNCHES).output) / LAUNCHES * 1e6, "µs")
    allocations = emulate(executable, "allocations", ALLOCATIONS)
    show_run(f"{ALLOCATIONS:,} live allocations, each launched on and read", allocations)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(directory)
