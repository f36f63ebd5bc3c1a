"""Measures the peak memory and the time of one elementwise case, with its reference.

The argument is the size of its tensors in MB, which is 800 by default.
"""

import sys
import tempfile
from pathlib import Path

from measure import ROOT, pytest, show

SPEC = """
from pytest_kernels import *

common = dict(launch=lambda n: Launch(cdiv(n, 256), 256), smoke=dict(dtype="fp32", n={n}))
relu = dict(source="{root}/kernels/relu/relu.hip", entry="relu<float, 256>", args="x, y, n")
suite = Kernel(op=ops.relu, where=lambda inputs: inputs == "random", **relu, **common)
own = Kernel(op=Op(dict(x=In("n"), y=Out("n")), lambda x: x.clip(0)), **relu, **common)
saxpy = Kernel(
    op=Op(dict(x=In("n"), y=InOut("n")), lambda x, y: 1.5 * x + y),
    source="{root}/kernels/saxpy/saxpy.hip", entry="saxpy<float, 256, 1>",
    args=lambda x, y, n: (1.5, x, y, n), **common,
)
"""
CONFTEST = """
import resource, time, pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print("\\nmeasured", time.process_time() - start, peak)
"""
SPECS = {"suite": "ops.relu", "own": "relu as an op of the user's", "saxpy": "saxpy, in place"}


def measure(folder: Path, name: str, megabytes: int) -> tuple[float, float]:
    """CPU seconds and peak GB, in a process of its own."""
    (folder / "a_kernelspec.py").write_text(SPEC.format(root=ROOT, n=megabytes * 10**6 // 8))
    options = "-s", "-msmoke", "--kernel-backend=emulator", "--kernel-timeout=600"
    output = pytest(f"a_kernelspec.py::{name}", *options, cwd=folder).output
    seconds, peak = output.partition("measured")[2].split()[:2]
    return float(seconds), int(peak) / 1e9


def main() -> None:
    megabytes = int(sys.argv[1]) if sys.argv[1:] else 800
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (folder / "conftest.py").write_text(CONFTEST)
        for name, title in SPECS.items():
            # The first run builds the kernel.
            measure(folder, name, 1)
            quarter, _ = measure(folder, name, megabytes // 4)
            seconds, peak = measure(folder, name, megabytes)
            show(f"{title}, {megabytes} MB: peak memory", peak, "GB", at_most=3 * megabytes / 800)
            show("  CPU time", seconds, "s")
            show(
                "  per element, against a quarter of the size",
                seconds / quarter / 4,
                "x",
                at_most=1.2,
            )


if __name__ == "__main__":
    main()
