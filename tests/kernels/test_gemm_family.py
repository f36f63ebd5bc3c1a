"""The MFMA GEMM passes on the newer architectures, and wrong copies of it fail."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from pytest_kernels import cdiv

FOLDER = Path(__file__).parents[2] / "kernels" / "gemm"
SPEC = "mfma_gemm_kernelspec"


@pytest.fixture(autouse=True)
def _forget_the_original(monkeypatch):
    # The outer run may have collected it, and a copy's module has the same name.
    monkeypatch.delitem(sys.modules, SPEC, raising=False)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_smoke_passes(project, recent_hipcc, arch):
    options = f"--kernel-hipcc={recent_hipcc}", f"--kernel-arch={arch}", "-p", "no:cacheprovider"
    outcomes = project.run("-m", "smoke", *options, FOLDER / f"{SPEC}.py").parseoutcomes()
    assert outcomes["passed"] > 100
    assert outcomes.keys() <= {"passed", "deselected"}


def test_it_runs_on_tensor_cores(project):
    options = "-m", "smoke and fp16", "--kernel-arch=sm_80", "-p", "no:cacheprovider"
    outcomes = project.run(*options, f"{FOLDER / SPEC}.py::sparse").parseoutcomes()
    assert outcomes["passed"] > 10
    assert outcomes.keys() <= {"passed", "deselected"}


def test_every_part_of_an_identifier_has_an_instance(project):
    names = " ".join(item.name for item in project.items(FOLDER / f"{SPEC}.py"))
    assert "256x256x32_2x2x1_32x32x16_persist_Relu" in names
    for suffix in ("Relu_d2", "splitk4", "sparse", "preshuffle"):
        assert f"_nopers_{suffix}-" in names


def run_wrong_copy(project, file, right, wrong, spec, dtype, *options):
    copy = shutil.copytree(FOLDER, project.path / "gemm")
    text = (copy / file).read_text()
    assert text.count(right) == 1
    (copy / file).write_text(text.replace(right, wrong))
    return project.run("-m", f"smoke and {dtype}", *options, f"gemm/{SPEC}.py::{spec}")


def test_a_lost_tail_fails_for_just_that_remainder(project):
    wrong = "s < remainder && remainder != 2"
    result = run_wrong_copy(project, "pipelines.h", "s < remainder", wrong, "dense", "bf16", "-rfp")
    verdicts = re.findall(r"^(PASSED|FAILED) .*-k(\d+)", result.stdout.str(), re.MULTILINE)
    remainders = {(verdict, cdiv(int(k), 32) % 3) for verdict, k in verdicts}
    assert remainders == {("PASSED", 0), ("PASSED", 1), ("FAILED", 2)}


# The file, the right and the wrong text, the spec and dtype to run, the case and its finding.
WRONG = {
    "no barrier before the next tile": (
        ("pipelines.h", "__syncthreads();  // No wave", "// No wave", "dense", "fp16"),
        ["race on LDS `lds`*", "  write  operands.h:*", "  no barrier lies between them"],
    ),
    "OCP for FNUZ": (
        ("mfma.h", "0x1p119f", "0x1p120f", "dense", "fp8"),
        ["mismatch in `c`*"],
    ),
    "the NaN code as zero": (
        ("mfma.h", "0x7fc0", "0", "preshuffled", "bf8"),
        ["*-nan*", "mismatch in `c`*"],
    ),
    "c read with beta = 0": (
        ("mfma_gemm.hip", "if (beta != 0) ", "", "dense", "fp8"),
        ["uninitialized value stored in `c`*", "*from `c` + 0, which nothing had written"],
    ),
    "one D tensor twice": (
        ("mfma_gemm.hip", "size_t(i) * batch * m", "size_t(i) * m", "dense", "fp16"),
        ["*-batch3*", "mismatch in `c`*"],
    ),
    "persistent blocks stop after a tile": (
        ("mfma_gemm.hip", "if constexpr (!Persistent) break", "break", "dense", "bf16"),
        ["unwritten-output in `c`*"],
    ),
    "shares of K rounded down": (
        ("mfma_gemm.hip", "cdiv(tiles_k, SplitK)", "max(tiles_k / SplitK, 1)", "split", "fp16"),
        ["mismatch in `c`*"],
    ),
    "preshuffled B read past its end": (
        ("preshuffled.h", "col < matrix_.rows && ", "", "preshuffled", "bf8"),
        ["out-of-bounds*`b_shuffled`*"],
    ),
    "sparse indices swapped": (
        ("sparse.h", "2 * kept & 3", "2 * (kept ^ 1) & 3", "sparse", "fp16"),
        ["mismatch in `c`*"],
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_copy_fails(project, name):
    change, lines = WRONG[name]
    result = run_wrong_copy(project, *change, "-x")
    assert result.parseoutcomes().get("failed") == 1
    result.stdout.fnmatch_lines(lines)
