"""CUDA sources, through pytest."""

import json
import shutil

import pytest

from pytest_kernels.build.compilers.nvidia import flags, nvcc
from pytest_kernels.device import stored_ir

SOURCE = """
#include <cuda_runtime.h>
#if defined(__HIPCC__) || defined(__HIP_PLATFORM_NVIDIA__) || __has_include(<hip/detail/lanes.h>)
#error this is not compiled as it is
#endif
// HIP has these, and CUDA leaves them to the user.
__device__ float4 operator+(float4 a, float4 b) { return a; }
__device__ float atomicMax(float* to, float value) { return *to; }

template <class T> __global__ void copy(const T* x, T* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void arch(int* y) {
#ifdef __CUDA_ARCH__
  y[threadIdx.x] = __CUDA_ARCH__;
#endif
}
"""
PORTABLE = "__global__ void lanes(int* y) { *y = warpSize; }"
SPECS = """
from pytest_kernels import *

copy = Kernel(
    op=Op(dict(x=In(4), y=Out(4)), lambda x: x), source="k.cu", entry="copy<{dtype}>",
    args="x, y", launch=Launch(1, 4), smoke=dict(dtype=["fp16", "bf16", "fp8", "int8"]),
)
"""
LANES = """
from pytest_kernels import *

lanes = Kernel(
    op=Op(dict(y=Out(1, dtype="int32")), lambda target: [target.wave_size]), source="k.hip",
    entry="lanes", args="y", launch=Launch(1, 1), %s
)
"""
PLAIN = """
import pytest
from pytest_kernels import KernelFault, SpecError

def test_buffer_first(gpu):
    y = gpu.out(1, "int32")
    gpu.kernel("k.cu", "arch").launch(y, grid=1, block=1)
    assert y.numpy()[0] == 800

def test_target_first(gpu):
    assert gpu.target.wave_size == 32
    y = gpu.out(1, "fp8")
    assert y.dtype.name == "float8_e4m3fn"
    gpu.kernel("k.cu", "arch")

def test_hip(gpu):
    assert gpu.target.wave_size == 64
    gpu.kernel("k.hip", "lanes")

def test_conflict(gpu):
    gpu.kernel("k.hip", "lanes")
    with pytest.raises(SpecError, match="k.cu is CUDA.*first source is k.hip.*--kernel-arch=sm_80"):
        gpu.kernel("k.cu", "arch")

def test_wrong_guess(gpu):
    gpu.target
    with pytest.raises(SpecError, match="used `gpu.target`.*--kernel-arch=sm_80"):
        gpu.kernel("k" + ".cu", "arch")
"""


@pytest.fixture
def project(project):
    project.write("k.cu", SOURCE)
    project.write("k.hip", PORTABLE)
    return project


def test_each_test_gets_the_target_of_its_source(project):
    project.write("a_kernelspec.py", SPECS + LANES % "")
    project.write("test_plain.py", PLAIN)
    result = project.run("-m", "not unit", "--kernel-json=report.json")
    result.assert_outcomes(passed=10)
    result.stdout.fnmatch_lines(
        [
            "kernels: emulator as gfx90a, compiler *hipcc",
            "kernels: emulator as sm_80, compiler *nvcc",
        ]
    )
    report = json.loads((project.path / "report.json").read_text())
    archs = [report["environments"][case["environment"]]["arch"] for case in report["cases"]]
    assert archs == [*["sm_80"] * 4, "gfx90a", "sm_80", "sm_80", *["gfx90a"] * 3]
    without_hipcc = project.run("-k", "copy or first", "--kernel-hipcc=absent")
    assert without_hipcc.ret == 0
    assert "gfx90a" not in without_hipcc.stdout.str().partition("100%")[2]


def test_one_spec_for_both_vendors(project):
    project.write("a_kernelspec.py", LANES % "")
    both = "-m", "smoke", "--kernel-arch=gfx90a,sm_80"
    built = project.run(*both, "--kernel-build-only")
    built.stdout.fnmatch_lines(["kernels: for gfx90a, sm_80, not run, compilers *hipcc and *nvcc"])
    project.run(*both, "--kernel-no-build", "--kernel-save=base.json").assert_outcomes(passed=2)
    compared = project.run(*both, "--kernel-compare=base.json")
    compared.stdout.fnmatch_lines(["kernels: 2 cases in the baseline *"])


@pytest.mark.parametrize(
    ("archs", "expected"), [("sm_*", "sm_80"), ("sm_9*", "sm_90"), ("gfx9*,sm_*", "gfx90a")]
)
def test_archs_selects_the_target(project, archs, expected):
    project.write("a_kernelspec.py", LANES % f"archs={archs!r}")
    (item,) = project.items("-m", "smoke")
    assert (item.case.target.arch, item.get_closest_marker("skip")) == (expected, None)


def test_a_finding_cites_its_line_after_everything_has_moved(project):
    project.write("old/src é/k.cu", SOURCE)
    project.write(
        "old/tests/test_k.py",
        """
        def test(gpu):
            kernel = gpu.kernel("../src é/k.cu", "arch", flags=FLAGS)
            kernel.launch(gpu.out(1, "int32"), grid=1, block=2)
        FLAGS = "-gencode arch=compute_86,code=sm_86 -lineinfo --std c++17 -O3 -Xcompiler -Wall"
        """,
    )
    assert project.run("old", "--kernel-build-only", "--kernel-builddir=old/built").ret == 0
    shutil.move(project.path / "old", project.path / "new")
    nothing = "--kernel-no-build", "--kernel-hipcc=absent", "--kernel-nvcc=absent"
    result = project.run("new", *nothing, "--kernel-builddir=new/built")
    result.stdout.fnmatch_lines(
        ["*out-of-bounds write*", "*k.cu:12 *= __CUDA_ARCH__;", "rerun: *--kernel-arch=sm_86 *"]
    )


def test_an_instance_from_a_release_that_kept_no_ptx(project, monkeypatch):
    project.write("a_kernelspec.py", LANES % "archs='sm_*'")
    options = "-m", "smoke", "--kernel-builddir=built"
    with monkeypatch.context() as patch:
        patch.setattr(stored_ir, "store", lambda printed: None)
        assert project.run(*options, "--kernel-build-only").ret == 0
    result = project.run(*options, "--kernel-no-build")
    result.stdout.fnmatch_lines(["*earlier release*kept no PTX*run it on a GPU"])


def test_a_cu_file_that_is_hip_without_saying_so(project):
    project.write("bare.cu", "__global__ void k(float4* y) { *y += *y * __lane_id(); }")
    project.write("test_k.py", "def test(gpu): gpu.kernel('bare.cu', 'k')")
    project.run("--kernel-arch=sm_80").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--kernel-nvcc=absent", "*no CUDA compiler*pip install 'pytest-kernels[[]cuda]'*"),
        ("--kernel-arch=gfx90a", "*this looks like CUDA*--kernel-arch=sm_80*"),
    ],
)
def test_a_cuda_source_that_cannot_be_built(project, option, words):
    project.write("test_k.py", "def test(gpu): gpu.kernel('k.cu', 'arch')")
    project.run(option).stdout.fnmatch_lines([words])


def test_nvccs_own_flags():
    given = (
        "-gencode arch=compute_90,code=sm_90 --include-path=a -isystem=b --define-macro N=1 -x cu"
        " -Werror all-warnings --std c++20 -rdc=true -G --fmad=false --compiler-options=-O1 -o a.o"
    )
    assert flags.sort(given.split()) == flags.Flags(
        ("-std=c++20", "--fmad=false", "--compiler-options", "-O1"),
        (("-I", "a"), ("-isystem", "b"), ("-D", "N=1")),
        archs=("sm_90", "sm_90"),
        is_relocatable=True,
    )


def test_a_library_that_has_only_a_versioned_name(project):
    for name in ("libcudart.so.13", "libcudart.so.13.5.37", "libcublas.so", "libcublas.so.13"):
        project.write(f"lib/{name}", "")
    given = ["-lcudart_static", "-lcublas", "-lm"]
    linked = [nvcc._in_toolkit(word, project.path / "lib") for word in given]
    assert linked == ["-l:libcudart.so.13", "-lcublas", "-lm"]


def test_nvcc_is_found_in_nvidias_package(project, monkeypatch):
    packaged = project.write("site/nvidia/cu13/bin/nvcc", "")
    packaged.chmod(0o755)
    monkeypatch.syspath_prepend(project.path / "site")
    monkeypatch.setenv("PATH", str(project.path))
    for name in ("NVCC", "CUDA_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert nvcc.Nvcc().describe() == str(packaged)
