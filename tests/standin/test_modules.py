"""Modules, hiprtc, and kernels in libraries. One program, built as users build it, has them all."""

import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from pytest_kernels.build.binary.sections import section

SOURCES = Path(__file__).with_name("modules")
COMMAND = [sys.executable, "-m", "pytest_kernels"]


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_builddir):
    folder = tmp_path_factory.mktemp("modules")
    flags = subprocess.check_output([*COMMAND, "flags", "--hipcc=hipcc"], text=True).split()

    def hipcc(*words):
        environment = {**os.environ, "HIP_PLATFORM": "amd"}
        subprocess.run(["hipcc", *words, *flags], cwd=folder, env=environment, check=True)

    relocatable = ("-Werror", "-fgpu-rdc", "-fPIC")
    hipcc(*relocatable, "-c", SOURCES / "library.hip", "-o", "library.o")
    hipcc(*relocatable, "-c", "-nogpuinc", SOURCES / "counter.hip", "-o", "counter.o")
    hipcc(*relocatable, "-shared", "library.o", "counter.o", "-o", "liblinked.so")
    shutil.copy(folder / "liblinked.so", folder / "libplugin.so")
    # The first format of compressed bundles does not state its own size.
    bundle = section((folder / "liblinked.so").read_bytes(), ".hip_fatbin")
    header = struct.pack("<4sHHI8x", b"CCOB", 1, 0, len(bundle))
    (folder / "version1.ccob").write_bytes(header + zlib.compress(bundle))
    hipcc(
        "-O0", SOURCES / "main.hip", "-L.", "-llinked", "-ldl", f"-Wl,-rpath,{folder}", "-o", "main"
    )

    def run(case):
        command = [
            *COMMAND,
            "run",
            f"--builddir={shared_builddir}",
            "--hipcc=hipcc",
            "./main",
            case,
        ]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("case", ["launches", "attributes", "from_file", "compressed", "libraries"])
def test_a_right_program(run, case):
    done = run(case)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{case} ended\n", "")


def test_errors_are_returned_as_hip_returns_them(run):
    done = run("errors")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("HIPRTC_ERROR_COMPILATION\nfill.cu:6:")
    assert "undeclared identifier 'unknown'" in done.stdout


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        ("past_the_end", 99, ["[out-of-bounds]", "fill.cu:8", "= tile[blockDim.x", "main.hip:"]),
        ("after_unload", 99, ["[use-after-free]", "`bias`", "hipModuleUnload(module)"]),
        ("partial_block", 98, ["not a multiple of its block size", "hipExtModuleLaunchKernel("]),
    ],
)
def test_a_program_that_is_stopped(run, case, status, words):
    done = run(case)
    assert done.returncode == status, done.stdout + done.stderr
    assert [word for word in words if word not in done.stderr] == [], done.stderr
