"""Measures the size of the HTML report of 10,000 cases, and the time that Chromium takes on it.

The cases are real ones of the tiled GEMM, repeated under other ids, each with counts of its own.
One in a hundred fails.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from measure import ROOT, pytest, show
from selenium import webdriver

from pytest_kernels.report.html import page

CASES = 10_000
SPEC = f"""
import pytest
from pytest_kernels import *

xfail = pytest.mark.xfail
common = dict(
    op=ops.gemm, source="{ROOT}/kernels/gemm/gemm.hip", entry="gemm<float, 16, 16, 16>",
    launch=lambda m, n: Launch((cdiv(n, 16), cdiv(m, 16)), (16, 16)), smoke=dict(tile=16),
)
right = Kernel(args="a, b, c, m, n, k, lda, ldb, ldc, alpha, beta", **common)
wrong = Kernel(args="a, b, c, m, n, k, lda, ldb, ldc, beta, beta", marks=xfail, **common)
"""


def varied(value, rng: random.Random, key: str = ""):
    """A copy with other figures, so that the cases compress no better than real ones."""
    if isinstance(value, dict):
        return {k: v if k == "kernels" else varied(v, rng, k) for k, v in value.items()}
    if isinstance(value, list):
        return [varied(each, rng) for each in value]
    is_figure = type(value) in (int, float) and key not in ("line", "vgprs", "sgprs", "lds_bytes")
    return type(value)(value * rng.uniform(0.5, 2)) if is_figure else value


def large_report(folder: Path) -> dict:
    (folder / "a_kernelspec.py").write_text(SPEC)
    pytest(
        "-msmoke", "--kernel-backend=emulator", "--kernel-json=r.json", *sys.argv[1:], cwd=folder
    )
    report, rng = json.loads((folder / "r.json").read_text()), random.Random(0)
    passed = [case for case in report["cases"] if case["verdict"] == "passed"]
    failed = [case | {"verdict": "failed"} for case in report["cases"] if case["findings"]]
    cases = []
    for number in range(CASES):
        case = rng.choice(passed if number % 100 else failed)
        nodeid = case["nodeid"].replace("[", f"{number // 100}[n{number}-")
        figures = {"nodeid": nodeid, "measurements": varied(case["measurements"], rng)}
        cases.append(case | figures | {"spec": nodeid.partition("[")[0]})
    return report | {"cases": cases}


def seconds_to_open(path: Path) -> float:
    """The CPU time of the page's thread, until the list is drawn."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(argument)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})
        browser.get(path.as_uri())
        assert browser.find_element("id", "shown").text.endswith(f"of {CASES:,}")
        metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        report, path = large_report(Path(name)), Path(name, "page.html")
        path.write_text(page(report), encoding="utf-8")
        show("the data of 10,000 cases, as JSON", len(json.dumps(report)) / 1e6, "MB")
        show("their HTML report", path.stat().st_size / 1e6, "MB", at_most=3)
        show("  time to open it", seconds_to_open(path), "s", at_most=1)


if __name__ == "__main__":
    main()
