"""The emulator, at 32 lanes, must return what a real GPU did."""

from pathlib import Path

import pytest

PROBES = Path(__file__).with_name("judge") / "probes.py"


@pytest.mark.parametrize("toolchain", ["system", "recent"])
def test_emulator_agrees_with_hardware(project, request, monkeypatch, toolchain):
    monkeypatch.delenv("RECORD", raising=False)
    hipcc = request.getfixturevalue("recent_hipcc") if toolchain == "recent" else "hipcc"
    options = "--kernel-backend=emulator", "--kernel-arch=gfx1030", f"--kernel-hipcc={hipcc}"
    if toolchain == "system":
        # In HIP 5.2's headers, __float2half_rz and its kin all round to nearest.
        options += ("-k", "not directed")
    result = project.run(PROBES, "--noconftest", *options)
    result.assert_outcomes(passed=9 if toolchain == "recent" else 8, skipped=1)
