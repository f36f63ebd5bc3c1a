"""Compares `pytest-kernels mutate` on a tiled GEMM with a build and a pytest run for each mutant.

The second way is timed on an even sample of the mutants, whose verdicts must agree with the first.
An argument gives the size of the sample.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, pytest, run, show

SPEC = """
from pytest_kernels import Kernel, Launch, cdiv, ops

gemm = Kernel(
    op=ops.gemm,
    source="gemm.hip",
    entry="gemm<{dtype}, {tile}>",
    args="a, b, c, m, n, k",
    launch=lambda m, n, tile: Launch((cdiv(n, tile[1]), cdiv(m, tile[0])), (tile[1], tile[0])),
    smoke=dict(dtype=["fp32", "fp16"], tile=[(16, 16, 16)]),
)
"""
# A plain run has no instruction budget, so this ends a mutant that hangs.
LAUNCH_SECONDS = 2


def mutated(source: str, mutant: dict) -> str:
    lines = source.splitlines(keepends=True)
    start, end = (
        sum(map(len, lines[: at["line"] - 1])) + at["column"] - 1
        for at in (mutant["location"]["start"], mutant["location"]["end"])
    )
    return source[:start] + mutant["replacement"] + source[end:]


def plain_run(folder: Path) -> tuple[bool, float]:
    """Whether the suite passes, and the CPU time that it takes."""
    command = [sys.executable, "-m", "pytest", "-pno:hypothesispytest", "-x", "-m", "smoke"]
    command += ["--kernel-backend=emulator", f"--kernel-timeout={LAUNCH_SECONDS}"]
    before = sum(os.times()[2:4])
    status = subprocess.run(command, cwd=folder, capture_output=True).returncode
    return status == 0, sum(os.times()[2:4]) - before


def main() -> None:
    source = (ROOT / "benchmarks/gemm.hip").read_text().partition("using Half4")[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "gemm.hip").write_text(source)
        (folder / "gemm_kernelspec.py").write_text(SPEC)
        # Both ways start with the precompiled header and the unmutated build.
        pytest("-m", "smoke", "--kernel-backend=emulator", cwd=folder)
        command = sys.executable, "-m", "pytest_kernels", "mutate", "--json", "report.json"
        usage = run(*command, "-pno:hypothesispytest", "-m", "smoke", cwd=folder)
        mutants = json.loads((folder / "report.json").read_text())["files"]["gemm.hip"]["mutants"]
        dropped = re.search(r"(\d+) compiled to the same code", usage.output)
        total = len(mutants) + int(dropped[1] if dropped else 0)
        print(f"{total} mutants; {usage.output.splitlines()[-1]}")
        show("mutate", usage.cpu, "CPU s")
        show("  for 200 mutants, on each of two cores", 100 * usage.cpu / total, "s", at_most=60)

        size = int(sys.argv[1]) if sys.argv[1:] else 20
        sample, seconds, differing = mutants[:: max(len(mutants) // size, 1)][:size], 0.0, 0
        for mutant in sample:
            (folder / "gemm.hip").write_text(mutated(source, mutant))
            passed, cpu = plain_run(folder)
            seconds += cpu
            differing += passed != (mutant["status"] == "Survived")
        each = seconds / len(sample)
        show("a build and a run", each, "CPU s")
        show("  against mutate's time for a mutant", each * total / usage.cpu, "x", at_least=20)
        print(f"{differing} of {len(sample)} verdicts differ")


if __name__ == "__main__":
    main()
