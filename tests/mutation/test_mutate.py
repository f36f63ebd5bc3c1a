"""`pytest-kernels mutate` as users run it. A survivor costs a build, so these have few."""

import subprocess

import pytest

from pytest_kernels.build.compilers.nvidia.nvcc import Nvcc

HEADER = """
__device__ inline float never_called(float v) { return v - 1; }
template <class T> __device__ T twice(T v) { return v + v; }
"""
SOURCE = """
#include "../include/twice.h"
// Reverses and doubles. Größe: n ≤ 128.
template <int Block, int Same> __global__ void reverse(const float* x, float* y, int n) {
  __shared__ float staged[Block];
  const int i = threadIdx.x;
  if (i < n) staged[i % Same] = x[i];
  __syncthreads();
  // mutate: equivalent `n - 1) y`: a false claim, which only this test makes
  if (i < n) y[i] = twice(staged[n - 1 - i]);
  if (n > Block) y[i] = 7;  // mutate: equivalent guard, bound, size: no launch has such an n
}
__global__ void count(int* total) {
  atomicAdd(total, 1);
  if (blockIdx.x == 5) __threadfence();  // mutate: equivalent guard, operator, axis: unordered
}
"""
SPEC = """
import numpy as np
from pytest_kernels import In, Kernel, Launch, Op, Out

reverse = Kernel(
    op=Op(tensors={"x": In("n"), "y": Out("n")}, reference=lambda x: 2 * x[::-1]),
    source="../src dir/reverse.hip", entry="reverse<128, 128>",
    args="x, y, n", launch=Launch(1, 128), smoke=dict(dtype="fp32", n=[3, 128]),
)

def test_count(gpu):
    total = gpu.inout(np.zeros(1, "i4"))
    gpu.kernel("../src dir/reverse.hip", "count").launch(total, grid=2, block=1)
    assert total.numpy()[0] == 2
"""
NAME = "src dir/reverse.hip"


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=project.path, check=True)


def test_a_weak_suite(project, mutate):
    project.write("include/twice.h", HEADER)
    source = project.write(NAME, "")
    text = b"\xef\xbb\xbf" + SOURCE.lstrip().replace("\n", "\r\n").encode()
    source.write_bytes(text)
    spec = project.write("specs/weak_kernelspec.py", SPEC)
    outcome = mutate("-n2", "--fail-under=99")
    assert source.read_bytes() == text
    assert sorted(each.name for each in source.parent.iterdir()) == ["reverse.hip"]

    mutants, statuses = outcome.mutants(NAME), outcome.statuses(NAME)
    assert outcome.statuses("include/twice.h") == {
        "__device__ inline float never_called(float v) { return v + 1; }": "NoCoverage",
        "__device__ inline float never_called(float v) { return v - 0; }": "NoCoverage",
        "template <class T> __device__ T twice(T v) { return v - v; }": "Killed",
    }
    (barrier,) = (
        each
        for each in outcome.report["files"][NAME]["mutants"]
        if each["mutatorName"] == "barrier"
    )
    assert barrier["statusReason"].startswith("race on LDS `staged`")
    assert barrier["killedBy"] == ["specs/weak_kernelspec.py::reverse[fp32-n128]"]
    assert mutants["*total += 1;"]["killedBy"] == ["specs/weak_kernelspec.py::test_count"]
    assert statuses["if (i < n - 1) y[i] = twice(staged[n - 1 - i]);"] == "Ignored"
    assert statuses["if (i <= n) y[i] = twice(staged[n - 1 - i]);"] == "Killed"
    assert mutants["if (n >= Block) y[i] = 7;"]["statusReason"] == "no launch has such an n"
    assert statuses["if (n > Block) y[i] = 8;"] == "NoCoverage"
    # `Block` for `Same` gives the same code.
    assert not any("i % Block" in line for line in statuses)
    survivor = mutants["if (blockIdx.x == 6) __threadfence();"]
    assert survivor["status"] == "Survived"
    assert survivor["coveredBy"] == ["specs/weak_kernelspec.py::test_count"]
    assert (
        f"survived: {NAME}:14, constant; reached by 1 case\n--- a/{NAME}\n+++ b/{NAME}\n"
        "@@ -14,1 +14,1 @@\n-  if (blockIdx.x == 5) __threadfence();"
    ) in outcome.out
    assert "survived: include/twice.h:1, operator; no case reaches it" in outcome.out
    assert outcome.status == 1
    assert "is under 99%" in outcome.err

    # A run that was killed while it wrote a verdict resumes.
    journal = max((project.builddir / "mutation").iterdir(), key=lambda f: f.stat().st_mtime)
    lines = journal.read_text().split("\n")
    lines.remove(last := next(line for line in lines if "NoCoverage" in line))
    journal.write_text("\n".join([*lines, last[:20]]))
    resumed = mutate("--fail-under=50")
    assert f"{len(lines) - 1} verdicts came from an earlier run" in resumed.out
    assert (resumed.status, resumed.report) == (0, outcome.report)

    # An edit of the spec ends that, and `--since` leaves only the changed line.
    git(project, "init", "-q")
    for header in (HEADER.replace("v - 1", "v - 2"), HEADER):
        project.write("include/twice.h", header)
        git(project, "add", NAME, "include")
        git(project, "commit", "-qm", "Change")
    spec.write_text(SPEC + "# edited")
    assert "there is no mutant to count" in mutate("--since=HEAD").out
    assert len(journal.read_text().split("\n")) == 1
    changed = mutate("--since=HEAD~")
    assert list(changed.report["files"]) == ["include/twice.h"]
    assert list(changed.statuses("include/twice.h").values()) == ["NoCoverage"] * 2


LOOP = """
__global__ void sum(const int* x, int* y, int n) {
  int total = 0;
  for (int i = 0; i != n; i += 1) total += x[i & 3];
  *y = total;
}
"""
TEST_LOOP = """
import numpy as np

def test_sum(gpu):
    y = gpu.out(1, "int32")
    gpu.kernel("sum.hip", "sum").launch(np.array([1, 20, 300, 40000], "i4"), y, 4, grid=1, block=1)
    assert y.numpy()[0] == 40321
"""
ELSEWHERE = "from pytest_kernels import Program\nother = Program(executable='/bin/true', smoke={})"


def test_verdicts_are_those_of_real_builds(project, mutate):
    project.write("sum.hip", LOOP)
    project.write("test_sum.py", TEST_LOOP)
    project.write("other_kernelspec.py", ELSEWHERE)
    outcome = mutate()
    assert "not mutated: `other` is an executable that was built elsewhere" in outcome.out
    statuses = outcome.statuses("sum.hip")
    loop = "for (int i = 0; i != n; i += 1) total += x[i & 3];"
    assert statuses[loop.replace("i += 1", "i -= 1")] == "Timeout"
    for old, new in (("i & 3", "i | 3"), ("+= x[i & 3]", "= short(total + x[i & 3])")):
        assert statuses[loop.replace(old, new)] == "Killed"
        project.write("sum.hip", LOOP.replace(old, new))
        project.run("test_sum.py").assert_outcomes(failed=1)
    assert set(statuses.values()) == {"Killed", "Timeout"}


@pytest.mark.skipif(not Nvcc().is_installed, reason="needs nvcc, which the extra `cuda` brings")
def test_a_cuda_program(project, mutate):
    project.write("add.cuh", "__global__ void add(int* x) { x[threadIdx.x] += 3; }")
    project.write(
        "main.cu",
        """
        #include <cuda_runtime.h>
        #include "add.cuh"
        int main() {
          int* x;
          cudaMallocManaged(&x, 2 * sizeof(int));
          x[0] = 1, x[1] = 2;
          add<<<1, 2>>>(x);
          cudaDeviceSynchronize();
          return x[0] != 4 || x[1] != 5;
        }
        """,
    )
    project.write(
        "add_kernelspec.py",
        "from pytest_kernels import Program\nadd = Program(source='main.cu', smoke={})",
    )
    outcome = mutate("--fail-under=100")
    assert (outcome.status, list(outcome.report["files"])) == (0, ["add.cuh"])
    assert list(outcome.statuses("add.cuh").values()) == ["Killed"] * 5


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        ("assert 1 == 2", (), "1 of its tests failed:\n  test_it.py::test_it: AssertionError"),
        ("pass", ("-k", "nothing"), "no kernel test is selected"),
        ("pass", (), "no selected test passes on a kernel that it builds"),
        ("pass", ("--since=HEAD",), "--since needs a git repository"),
        ("pass", ("--kernel-no-build",), "leave --kernel-build-only and --kernel-no-build out"),
        ("pass", ("--json", "test_it.py"), "is not a pytest-kernels mutation report"),
    ],
)
def test_refusals(project, mutate, monkeypatch, body, arguments, message):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.path.parent))
    project.write("test_it.py", f"def test_it(gpu):\n    {body}")
    outcome = mutate(*arguments)
    assert (outcome.status, outcome.report) == (1, {})
    assert message in outcome.err
