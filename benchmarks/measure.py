"""Helpers for the benchmarks: timing a command, and printing a figure beside its target."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float  # CPU seconds of the whole process tree.
    output: str


def run(*command: object, cwd: Path = ROOT) -> Usage:
    """Run a command that must succeed."""
    # An installed package has bytecode. Without it, each process would compile every edited module.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return Usage(wall, sum(after[2:4]) - sum(before[2:4]), done.stdout)


def pytest(*arguments: object, cwd: Path = ROOT) -> Usage:
    return run(sys.executable, "-m", "pytest", "-q", "-pno:hypothesispytest", *arguments, cwd=cwd)


def show(name: str, value: float, unit: str, *, at_most: float = 0, at_least: float = 0) -> None:
    target = f"at most {at_most:g}" if at_most else f"at least {at_least:g}" if at_least else ""
    is_met = value >= at_least and (not at_most or value <= at_most)
    verdict = f"{target}: {'met' if is_met else 'MISSED'}" if target else ""
    print(f"{name:<64} {value:>10.4g} {unit:<6} {verdict}", flush=True)
