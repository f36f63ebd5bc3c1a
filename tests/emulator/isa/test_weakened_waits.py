"""Weakens each wait of hipcc's output in turn. The benchmark does so for all of kernels/."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_each_is_caught_or_redundant(tmp_path, shared_builddir, recent_hipcc):
    script, spec = ROOT / "benchmarks/weakened_waits.py", ROOT / "kernels/gemm/gemm_kernelspec.py"
    options = [f"--kernel-builddir={shared_builddir}", f"--kernel-hipcc={recent_hipcc}"]
    command = [sys.executable, script, spec, "--cases=1", "--kernel-arch=gfx942", *options]
    done = subprocess.run(
        [*command, "-pno:cacheprovider"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+)  s_waitcnt: caught as missing-wait", done.stdout)[1]) >= 5
