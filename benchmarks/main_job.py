"""Times `pytest -m smoke -n 8` on kernels/: cold, warm, and against as many empty tests."""

import re
import tempfile
from pathlib import Path

from measure import pytest, show

EMPTY = """
import pytest

@pytest.mark.smoke
@pytest.mark.parametrize("repeat", range(%d))
def test_nothing(repeat):
    pass
"""
ROUNDS = 3


def main() -> None:
    with tempfile.TemporaryDirectory() as builddir, tempfile.TemporaryDirectory() as folder:
        command = ["-m", "smoke", "-n", 8, f"--kernel-builddir={builddir}"]
        cold = pytest(*command, "-p", "benchmarks.worker_memory")
        cases = int(re.findall(r"(\d+) passed", cold.output)[-1])
        Path(folder, "test_empty.py").write_text(EMPTY % cases)
        # The two alternate, so that a change in the machine's speed affects both.
        rounds = [(pytest(*command), pytest(*command, cwd=Path(folder))) for _ in range(ROUNDS)]
    warm, empty = (min(runs, key=lambda usage: usage.wall) for runs in zip(*rounds, strict=True))
    show("cases passed", cases, "", at_least=100)
    show("instances built", int(re.findall(r"(\d+) instances built", cold.output)[-1]), "")
    show("cold", cold.wall, "s", at_most=45)
    show("warm", warm.wall, "s", at_most=15)
    show("  as many empty tests", empty.wall, "s")
    show("  ratio", warm.wall / empty.wall, "x", at_most=1.5)
    show("  ratio of CPU time", warm.cpu / empty.cpu, "x")
    peaks = map(int, re.findall(r"worker peak (\d+)", cold.output))
    show("largest worker", max(peaks), "MB", at_most=300)


if __name__ == "__main__":
    main()
