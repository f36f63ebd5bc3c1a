"""Measures the time that each tool adds to a warm case.

A machine's speed drifts by more than that overhead. Each case is therefore run under every setting
in turn, in one process, and the median of the ratios is reported.
"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from measure import ROOT, show

from pytest_kernels.findings import SetupError
from pytest_kernels.plugin.session import RUN
from pytest_kernels.plugin.session.listeners import RunListeners
from pytest_kernels.tools import TOOLS, Sampling, Toolbox

ROUNDS = 10
# Each case here launches one small kernel, which makes a tool's overhead most visible.
SELECTION = [str(ROOT / "kernels" / name) for name in ("saxpy", "relu", "activation", "binary")]
BARE, OFF, COUNTERS = "no listener at all", "every tool off", "the emulator's counters"


class Comparison:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = {}

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        run = session.config.stash[RUN]
        boxes = {OFF: ((), None), **{name: ((name,), None) for name in TOOLS}}
        boxes["timer, sampling a tenth"] = ("timer",), Sampling(percent=10)
        listeners = {BARE: None, COUNTERS: None}
        for name, box in boxes.items():
            try:
                listeners[name] = RunListeners(session.config, Toolbox(*box, Path()))
            except SetupError as error:
                print(error)
        self.seconds = {name: [] for name in listeners}
        for item in session.items * ROUNDS:
            for name in random.sample(list(listeners), len(listeners)):
                run.listeners, run.settings.measure = listeners[name], name == COUNTERS
                start = time.process_time()
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                self.seconds[name].append(time.process_time() - start)
        return True


def main(folder: str) -> None:
    tool = Path(folder, "tool.so")
    source = ROOT / "tests/tools/recording_kokkos_tool.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tool], check=True)
    os.environ["KOKKOS_TOOLS_LIBS"] = str(tool)
    comparison = Comparison()
    if pytest.main(["-m", "smoke", "-p", "no:terminal", *SELECTION], [comparison]):
        raise SystemExit("some cases failed")
    bare = comparison.seconds.pop(BARE)
    show(f"a warm case, {BARE}", statistics.median(bare) * 1e3, "CPU ms")
    for name, seconds in comparison.seconds.items():
        ratio = statistics.median(own / base for own, base in zip(seconds, bare, strict=True))
        show(f"  {name}", 100 * ratio, "%", at_most={"timer": 105, OFF: 101}.get(name, 0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
