"""What each tool adds to a warm case, timed in one process with the runs interleaved."""

import contextlib
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from measure import ROOT, show

ROUNDS = 9
# Each test here launches one small kernel, which is the worst case for a tool.
SELECTION = [str(ROOT / "kernels" / name) for name in ("saxpy", "relu", "activation", "binary")]


class Stopwatch:
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item):
        start = time.process_time()
        yield
        self.seconds[item.nodeid] = time.process_time() - start
        return True

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}


def run(options: list[str]) -> dict[str, float] | None:
    """None if a tool cannot load."""
    watch = Stopwatch()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        status = pytest.main(["-qm", "smoke", *SELECTION, *options], [watch])
    return None if status else watch.seconds


def main(folder: str) -> None:
    tool = Path(folder, "tool.so")
    source = ROOT / "tests/measuring/recording_kokkos_tool.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tool], check=True)
    os.environ["KOKKOS_TOOLS_LIBS"] = str(tool)
    tools = "timer logger memory roctx nvtx vtune kokkos".split()
    settings = {
        "no tool": [],
        "no tool, again: the noise": [],
        **{name: [f"--kernel-tools={name}"] for name in tools},
        "timer behind the sampler": ["--kernel-tools=timer", "--kernel-sample=10%"],
        "trace": [f"--kernel-trace={folder}/trace.json"],
        "counters and the JSON report": [f"--kernel-json={folder}/report.json"],
    }
    runs: dict[str, list] = {name: [] for name in settings}
    for _ in range(ROUNDS):
        for name, options in settings.items():
            runs[name] += filter(None, [run(options)])
    # Each test's quickest run leaves out what else the machine did.
    totals = {
        name: sum(min(each[test] for each in rounds) for test in rounds[0])
        for name, rounds in runs.items()
        if rounds
    }
    base = totals.pop("no tool")
    show(f"{len(runs['no tool'][0])} warm cases, no tool", base, "CPU s")
    for name, total in totals.items():
        show(f"  {name}", 100 * total / base, "%", at_most=105 * (name == "timer"))
    print("did not load:", ", ".join(name for name in runs if not runs[name]) or "none")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
