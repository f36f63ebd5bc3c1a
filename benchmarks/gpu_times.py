"""Compares `--kernel-time` and occupancy with Nsight Compute's. Needs an NVIDIA GPU and `ncu`."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, pytest, show

CASES = [
    ("relu", "n=1024"),
    ("relu", "n=16777216"),
    ("transpose", "rows=4096 cols=4096 tile=32x32"),
    ("softmax", "rows=4096 cols=2048 block=256"),
    ("gemm", "m=1024 n=1024 k=1024 tile=64x64x16"),
]
NANOSECONDS, WARPS = "gpu__time_duration.sum", "sm__maximum_warps_avg_per_active_cycle"
SCHEDULERS = 4


def by_nsight(options: list[str], log: Path) -> dict[str, float]:
    ncu = "ncu --target-processes all --clock-control none -c 1 --csv --print-units base".split()
    command = [*ncu, f"--metrics={NANOSECONDS},{WARPS}", f"--log-file={log}", sys.executable]
    # ncu's exit status is ignored: it is that of the child process, which the worker kills.
    subprocess.run([*command, "-m", "pytest", *options], cwd=ROOT, capture_output=True)
    rows = csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"'))
    return {row["Metric Name"]: float(row["Metric Value"].replace(",", "")) for row in rows}


def main(folder: Path) -> None:
    for name, sizes in CASES:
        axes = [*sizes.split(), "dtype=fp32", "inputs=random"]
        options = ["--kernel-backend=nvidia", *(f"--kernel-set={axis}" for axis in axes)]
        spec = f"kernels/{name}/{name}_kernelspec.py"
        test = pytest(spec, "--collect-only", "-msmoke", *options).output.splitlines()[0]
        pytest(test, *options, "--kernel-time", f"--kernel-json={folder / 'report.json'}")
        ours = json.loads((folder / "report.json").read_text())["cases"][0]["measurements"]
        theirs = by_nsight([test, *options], folder / "ncu.csv")
        show(f"{name}, {sizes}: our median", ours["time"]["median_us"], "µs")
        show("  its spread", ours["time"]["spread_us"], "µs")
        show("  Nsight Compute", theirs[NANOSECONDS] / 1e3, "µs")
        show("  our occupancy", ours["occupancy"], "waves")
        show("  Nsight Compute", theirs[WARPS] / SCHEDULERS, "waves")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
