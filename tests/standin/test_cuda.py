"""Programs that nvcc builds, under the stand-in for CUDA's runtime."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.command_lines import COMMAND, run_lines

from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc
from pytest_kernels.standin import host_lines, preload

SOURCES = Path(__file__).with_name("cuda")
LAUNCHED = "which is launched from"
# The kind of finding that each case of program.cu has in its wrong form, and words of the message.
FINDINGS = {
    "streams": ("race", "*p = 7;", "second>>>(other, out)"),
    "pinned": ("race", "*pinned = 8;", "cudaMemcpyAsync"),
    "freed": ("use-after-free", "cudaFree(other)"),
    "pointer": ("bad-pointer", "&got : managed"),
    "copy": ("out-of-bounds", "wrong ? 8 : 4"),
    "unwritten": ("uninitialized", "*from > 0"),
    "shuffle": ("uninitialized", "__shfl_sync", "has exited"),
    "launch": ("bad-launch", "2048 threads", "never asked"),
    "opt_in": ("bad-launch", "may have 49152", "cudaFuncAttributeMaxDynamicSharedMemorySize"),
    "staged": ("race", "the copy on the null stream"),
    "pool": ("use-after-free", "cudaFree(other);"),
    "peers": ("bad-pointer", "peer access"),
    "per_thread": ("race", "a thread's default stream"),
    "template": ("out-of-bounds", "out[wrong] = 7;"),
}
ONLY_RIGHT = ("nested", "relaunch", "layout", "lambda", "symbols", "launches")


@functools.cache
def flags(arch):
    return subprocess.check_output([*COMMAND, "flags", "--arch", arch], text=True).split()


@pytest.fixture
def nvcc(tmp_path):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    command = Nvcc().describe()
    return lambda *words: subprocess.run([command, "-w", *words], cwd=tmp_path, check=True)


@pytest.fixture
def run(tmp_path, shared_builddir):
    return lambda lines, *options: run_lines(
        tmp_path, [f"--builddir={shared_builddir}", *options], lines, LD_LIBRARY_PATH="."
    )


def test_the_runtime_answers_as_on_an_h100(nvcc, run):
    nvcc(*flags("sm_90"), "conformance.cu", "-o", "conformance")
    outputs, report = run(["conformance"])
    recorded = (SOURCES / "conformance.txt").read_text()
    assert outputs["conformance"].splitlines() == [*recorded.splitlines(), "0"]
    assert report["status"] == 0


def test_findings_across_launches(nvcc, run):
    nvcc(*flags("sm_80"), "-O2", "--extended-lambda", "program.cu", "-o", "program", "-ldl")
    right = [f"program {case} right" for case in (*FINDINGS, *ONLY_RIGHT)]
    outputs, report = run(right)
    assert outputs == dict.fromkeys(right, "7\n0\n")
    assert (report["status"], report["notes"]) == (0, [])

    outputs, report = run([f"program {case} wrong" for case in (*FINDINGS, "textures", "driver")])
    for case, (kind, *words) in FINDINGS.items():
        output = outputs[f"program {case} wrong"]
        assert all(each in output for each in (f"[{kind}]", "\n99\n", *words)), output
        # A launch is cited by the line that has `<<<>>>`, and not by one of nvcc's stubs.
        assert all("<<<" in line for line in output.splitlines() if LAUNCHED in line), output
    assert LAUNCHED in outputs["program template wrong"]
    assert [error["message"].splitlines()[0] for error in report["errors"]] == [
        "not emulated: the function `cudaMallocArray`",
        "not emulated: the function `cuInit` of CUDA's driver API",
    ]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_binutils_gives_the_lines_of_a_templates_launch(nvcc, level, tmp_path, monkeypatch):
    monkeypatch.setattr(host_lines, "_tools", lambda: ["addr2line"])
    for_the_host = [flag for flag in flags("sm_80") if flag.startswith(("-Xcompiler", "-g"))]
    wraps = [f"-Xlinker=--wrap=__cuda{verb}CallConfiguration" for verb in ("Push", "Pop")]
    nvcc(*for_the_host, *wraps, level, "frames.cu", "-o", "frames", "-ldl")
    printed = subprocess.check_output([tmp_path / "frames"], text=True).splitlines()
    frames = [(path, int(at)) for path, _, at in (line.rpartition(" ") for line in printed)]
    assert list(map(str, host_lines.host_lines(frames))) == ["frames.cu:18", "frames.cu:19"]


def test_relocatable_code_in_a_shared_library(nvcc, run, tmp_path):
    shared = ["-rdc=true", "-shared", "-Xcompiler=-fPIC", "--default-stream=per-thread"]
    nvcc(*flags("sm_75"), *shared, "user.cu", "library.cu", "-o", "libboth.so")
    link = ["cc", "loader.c", "-L.", "-lboth", "-Wl,--allow-shlib-undefined", "-o", "loader"]
    subprocess.run(link, cwd=tmp_path, check=True)
    outputs, _ = run(["loader", "loader past"])
    assert outputs["loader"] == f"{1004 + ord('i') - ord('s')}\n0\n"
    assert re.search(r"library\.cu:5.*user\.cu:12", outputs["loader past"], re.DOTALL)
    outputs, _ = run(["loader"], "--arch=gfx90a")
    assert "libboth.so is built for NVIDIA's GPUs, not for gfx90a" in outputs["loader"]


def test_a_program_without_the_flags_is_told_so(nvcc, run, tmp_path):
    (tmp_path / "plain.cu").write_text("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n")
    nvcc("-arch=sm_80", "-c", "plain.cu")
    nvcc("plain.o", "-o", "static")
    nvcc(*flags("sm_80"), "plain.o", "-o", "shared")

    # The program ignores its errors, and the shell its status.
    _, report = run(["static"])
    assert report["status"] == 98
    assert report["errors"][0]["message"].startswith(
        "static is linked to CUDA's runtime statically"
    )
    _, report = run(["shared"])
    assert report["status"] == 0
    assert "the PTX of shared has no source lines" in report["notes"][0]
    _, report = run(["shared"], "--arch=sm_75")
    assert "has PTX for sm_80, not for sm_75" in report["errors"][0]["message"]


def test_the_arguments_of_cuda_11_and_12(run, tmp_path):
    for version, name in ((11, "libcudart.so.11.0"), (12, "libcudart.so.12")):
        libraries = [preload.FOLDER / name, preload.FOLDER / "libpytest_kernels_runtime.so"]
        command = ["cc", SOURCES / "older.c", f"-DVERSION={version}", "-o", f"older{version}"]
        subprocess.run([*command, "-Wl,--no-as-needed", *libraries], cwd=tmp_path, check=True)
    outputs, _ = run(["older11", "older12"])
    assert outputs == {"older11": "0\n", "older12": "0\n"}


def test_a_launcher_and_a_program_under_pytest(project):
    project.write(
        "fill.cu",
        """
        __global__ void fill(float* y) { y[threadIdx.x] = 1; }
        cudaError_t launch(float* y, int n, cudaStream_t stream) {
          fill<<<1, n, 0, stream>>>(y);
          return cudaGetLastError();
        }
        int main(int count, char**) {
          float* y;
          cudaMalloc(&y, 4);
          return launch(y, count, 0);
        }
        """,
    )
    project.write(
        "a_kernelspec.py",
        """
        import numpy as np
        from pytest_kernels import Kernel, Op, Out, Program

        ones = Op(tensors={"y": Out("n")}, reference=lambda n: np.ones(n))
        launcher = Kernel(op=ones, source="fill.cu", host="launch", args="y, n, stream",
                          smoke=dict(dtype="fp32", n=[33, 2000]))
        right = Program(source="fill.cu", smoke={})
        wrong = Program(source="fill.cu", args=["more"], smoke={})
        """,
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        ["*cudaErrorInvalid*", "*out-of-bounds write*", f"*{LAUNCHED}*<<<*"]
    )
