"""Measures builds and collection at scale against baselines. Arguments name the parts to run.

$KERNELS_SOURCE may name another source file that has a `gemm` with the same signature.
"""

import os
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measure import Usage, pytest, run, show

from pytest_kernels.cpu_share import cores

HERE = Path(__file__).resolve().parent
GEMM = """
from pytest_kernels import Kernel, Launch, cdiv, ops

tiles = [(m, n, k) for m in (4, 8, 16, 32) for n in (4, 8, 16, 32) for k in (4, 8, 16, 32)]
gemm = Kernel(
    op=ops.gemm,
    source="kernels.hip",
    entry="gemm<{dtype}, {tile}>",
    args="a, b, c, m, n, k",
    launch=lambda m, n, tile: Launch(
        grid=(cdiv(n, tile[1]), cdiv(m, tile[0])), block=(tile[1], tile[0])
    ),
    smoke=dict(dtype=["fp32", "fp16"], tile=tiles, m=33, n=33, k=33, inputs="random"),
)
"""
SHIFT = """
from pytest_kernels import In, Kernel, Launch, Op, Out

shift = Kernel(
    op=Op(dict(x=In("n"), y=Out("n")), lambda x, by: x + by),
    source="kernels.hip",
    entry="shift<{by}>",
    args="x, y, n",
    launch=Launch(grid=1, block=64),
    smoke=dict(dtype="fp32", n=60, %s),
    extended=%s,
)
"""
EMPTY = """
import pytest

@pytest.mark.parametrize("repeat", range(%d))
def test_nothing(repeat):
    pass
"""
# A pytest plugin that prints the time spent in the emulator's core and in the reference.
OWN_WORK = """
import time
from pytest_kernels.check.problem import Problem
from pytest_kernels.emulator.machine.launches import Machine

spent = 0

def timed(function):
    def call(*args, **keywords):
        global spent
        start = time.perf_counter()
        result = function(*args, **keywords)
        spent += time.perf_counter() - start
        return result
    return call

Machine.launch, Problem._call = timed(Machine.launch), timed(Problem._call)

def pytest_terminal_summary():
    print("own work", spent)
"""


def spec(folder: Path, text: str) -> None:
    (folder / "a_kernelspec.py").write_text(text)


def cold(folder: Path, *options: object) -> Usage:
    shutil.rmtree(folder / ".pytest_cache", ignore_errors=True)
    return pytest("-m", "smoke", *options, cwd=folder)


def quickest(folder: Path, *options: object) -> Usage:
    return min((pytest(*options, cwd=folder) for _ in range(5)), key=lambda usage: usage.wall)


def batching(folder: Path) -> None:
    spec(folder, GEMM)
    if source := os.environ.get("KERNELS_SOURCE"):
        shutil.copy(source, folder / "kernels.hip")
    listed = run(sys.executable, "-m", "pytest_kernels", "list", "-m", "smoke", cwd=folder).output
    entries = re.findall(r"^  (gemm<.*>) in", listed, re.MULTILINE)
    # `-c` is what a build system runs, and `--genco` is the cheapest way to get a code object.
    baselines = {"-c": 0.0, "--genco": 0.0}
    colds = []
    for number, entry in enumerate(entries):
        # The cold runs are spread among the others, because the machine's speed may drift.
        if number % 32 == 16:
            colds.append(cold(folder).cpu)
        unit = f'#include "kernels.hip"\nvoid* kernel = (void*)&{entry};\n'
        (folder / "one.hip").write_text(unit)
        hipcc = "env HIP_PLATFORM=amd hipcc --offload-arch=gfx90a -O3 -std=c++17 one.hip -o one"
        for mode in baselines:
            baselines[mode] += run(*hipcc.split(), mode, cwd=folder).cpu
    alone, spread = statistics.mean(colds), cold(folder, "-n", 8)
    show(f"{len(entries)} GEMM instances, the whole cold pytest run", alone, "CPU s")
    for mode, seconds in baselines.items():
        show(f"  one `hipcc {mode}` for each", seconds, "CPU s")
        show("  ratio", seconds / alone, "x", at_least=30 if mode == "-c" else 0)
    show("  with -n 8", spread.cpu, "CPU s")
    show(f"  share of {cores()} cores kept busy", 100 * spread.cpu / spread.wall / cores(), "%")


def warm_case(folder: Path) -> None:
    few, many = 200, 4200
    (folder / "own_work.py").write_text(OWN_WORK)
    cases, empties = [], []
    for count in (few, many):
        spec(folder, SHIFT % (f"by=1, repeat=range({count})", None))
        (folder / "test_empty.py").write_text(EMPTY % count)
        usage = quickest(folder, "-m", "smoke", "-pown_work", "a_kernelspec.py")
        cases.append(usage.wall - float(re.findall(r"own work (\S+)", usage.output)[0]))
        empties.append(quickest(folder, "test_empty.py").wall)
    case, empty = ((second - first) / (many - few) for first, second in (cases, empties))
    show("a warm case, less its launch and reference", case * 1e3, "ms")
    show("  an empty parametrized test", empty * 1e3, "ms")
    show("  ratio", case / empty, "x", at_most=3)


def unselected(folder: Path) -> None:
    million = "dict(by=range(1000), n=range(1, 41), repeat=range(25))"
    selections = {
        "-m smoke": ["-m", "smoke"],
        "one node id": ["a_kernelspec.py::shift[fp32-n60-by1-repeat0]"],
    }
    for name, selection in selections.items():
        walls = []
        for extended in (None, million):
            spec(folder, SHIFT % ("by=range(8), repeat=0", extended))
            walls.append(quickest(folder, *selection).wall)
        show(f"{name}, with no extended tier", walls[0], "s")
        show("  beside a million cases", walls[1] / walls[0], "x", at_most=1.5)


def many_instances(folder: Path) -> None:
    shutil.copy(HERE / "worker_memory.py", folder)
    each = []
    for count in (1000, 10_000):
        spec(folder, SHIFT % (f"by=range({count})", None))
        usage = cold(folder, "-n", cores(), "-pworker_memory")
        each.append(usage.wall / count)
        show(f"{count:,} instances, cold, -n {cores()}: for each", each[-1] * 1e3, "ms")
        peaks = map(int, re.findall(r"worker peak (\d+)", usage.output))
        show("  largest worker", max(peaks), "MB", at_most=500)
    show("  growth of the time for each", each[1] / each[0], "x", at_most=1.1)


def main() -> None:
    parts = {part.__name__: part for part in (batching, warm_case, unselected, many_instances)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(HERE / "scale.hip", Path(folder, "kernels.hip"))
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
