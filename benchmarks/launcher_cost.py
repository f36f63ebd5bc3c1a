"""Compares a GEMM's cases through its own launcher with the same cases through `entry`.

Each figure is the least wall time of many cases, with its set-up, reference and checks, since a
launcher runs in another process. Arguments go to pytest.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measure import pytest, show

HERE = Path(__file__).parent
# The target is for the first size. The second shows the fixed cost of a case.
SIZES = 256, 16
SPEC = f"""
from pytest_kernels import In, Kernel, Launch, Op, Out

common = dict(
    op=Op(dict(a=In("n", "n"), b=In("n", "n"), c=Out("n", "n")), lambda a, b: a @ b,
          bound=lambda: 1e-3),
    source="launcher.hip",
    smoke=dict(dtype="fp32", n={list(SIZES)}, repeat=range(20)),
)
entry = Kernel(entry="gemm<float, 16, 16, 16>", args="a, b, c, n, n, n",
               launch=lambda n: Launch((n // 16, n // 16), (16, 16)), **common)
host = Kernel(host="launch_gemm", args="a, b, c, n, stream", **common)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, report = Path(name), Path(name, "report.json")
        for source in ("gemm.hip", "launcher.hip"):
            shutil.copy(HERE / source, folder)
        (folder / "gemm_kernelspec.py").write_text(SPEC)
        pytest(
            "-m",
            "smoke",
            "--kernel-backend=emulator",
            f"--kernel-json={report}",
            *sys.argv[1:],
            cwd=folder,
        )
        cases = json.loads(report.read_text())["cases"]
    for size in SIZES:
        entry, host = (
            min(c["duration"] for c in cases if c["spec"].endswith(spec) and c["axes"]["n"] == size)
            for spec in ("entry", "host")
        )
        show(f"a {size}³ GEMM through entry", 1000 * entry, "ms")
        show("  through host=, in comparison", host / entry, "x", at_most=1.1 * (size == SIZES[0]))
        show("  the difference", 1000 * (host - entry), "ms")


if __name__ == "__main__":
    main()
