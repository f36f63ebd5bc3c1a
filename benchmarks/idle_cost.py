"""Measures the time that the plugin adds to a project with no kernels. Pass the plugin's wheel."""

import statistics
import sys
import tempfile
from pathlib import Path

from measure import run, show

ROUNDS = 60


def main(folder: Path, wheel: Path) -> None:
    environments = [folder / "with", folder / "without"]
    for environment in environments:
        run(sys.executable, "-m", "venv", environment)
        run(environment / "bin/pip", "install", wheel)
    run(environments[1] / "bin/pip", "uninstall", "-y", "pytest-kernels")
    project = folder / "project"
    project.mkdir()
    (project / "test_nothing.py").write_text("def test(): pass\n")
    rounds = [
        [run(each / "bin/pytest", "-q", cwd=project).wall for each in environments]
        for _ in range(ROUNDS)
    ]
    # Other load on the machine inflates both times and their difference, so use the fastest runs.
    quick = [statistics.mean(sorted(walls)[: ROUNDS // 10]) for walls in zip(*rounds, strict=True)]
    show("pytest and xdist alone, the quickest tenth of the runs", quick[1] * 1e3, "ms")
    show("  the plugin adds", (quick[0] - quick[1]) * 1e3, "ms", at_most=30)
    median = statistics.median(a - b for a, b in rounds)
    show("  the median of what it adds, over all runs", median * 1e3, "ms", at_most=30)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), Path(sys.argv[1]).resolve())
