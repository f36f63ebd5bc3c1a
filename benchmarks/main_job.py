"""Times `pytest -m smoke -n 8` on kernels/, with a cold cache and then a warm one."""

import re
import tempfile

from measure import pytest, show


def main() -> None:
    with tempfile.TemporaryDirectory() as builddir:
        command = ["-m", "smoke", "-n", 8, f"--kernel-builddir={builddir}"]
        runs = [pytest(*command, "-p", "benchmarks.worker_memory") for _ in range(2)]
    cold, warm = runs
    show("cases passed", int(re.findall(r"(\d+) passed", cold.output)[-1]), "", at_least=100)
    show("instances built", int(re.findall(r"(\d+) instances built", cold.output)[-1]), "")
    show("cold", cold.wall, "s", at_most=45)
    show("warm", warm.wall, "s", at_most=15)
    peaks = [int(mb) for run in runs for mb in re.findall(r"worker peak (\d+)", run.output)]
    show("largest worker", max(peaks), "MB", at_most=300)


if __name__ == "__main__":
    main()
