"""Programs and modules that carry no IR."""

import os
import subprocess
import sys
from pathlib import Path

from support.assembly import code_object


def test_they_run_as_machine_code(project, manual):
    source = Path(__file__).with_name("ordinary.hip")
    command = ["hipcc", "--offload-arch=gfx90a", "-O1", source, "-o", "ordinary"]
    subprocess.run(command, cwd=project.path, check=True, env={**os.environ, "HIP_PLATFORM": "amd"})
    code_object(manual("machine-code.md", "asm").replace("FACTOR", "5"), project.path / "scale.co")

    def run(*arguments):
        command = [sys.executable, "-m", "pytest_kernels", "run", "--builddir", project.builddir]
        return subprocess.run(
            [*command, *arguments], cwd=project.path, capture_output=True, text=True
        )

    right = run("./ordinary", "scale.co")
    assert (right.returncode, right.stdout) == (0, f"{63 * 3 * 5}\n")
    assert "ran as machine code" in right.stderr
    assert "`pytest-kernels flags --arch gfx90a`" in right.stderr
    refused = run("--level", "ir", "./ordinary", "scale.co")
    assert refused.returncode == 98
    assert "has no embedded IR" in refused.stderr

    project.write(
        "a_kernelspec.py",
        """
        from pytest_kernels import Program

        right = Program(executable="ordinary", args=["scale.co"], smoke={})
        wrong = Program(executable="ordinary", smoke={})
        """,
    )
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["out-of-bounds write*", "*fill+0x* in ordinary*global_store_dword*"]
    )
