"""Which sources are emulated as CUDA when no architecture is given."""

import random
import shutil
import subprocess

import pytest

from pytest_kernels.build.builder import Builder
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.cuda_detection import CudaDetection
from pytest_kernels.cxx.conditions import Certainty, Macro, evaluate
from pytest_kernels.cxx.libraries import is_library_file, is_toolchain_file
from pytest_kernels.device.instance import Request

HIP, CUDA = "gfx90a", "sm_80"
RUNTIME = "#include <cuda_runtime.h>\n"
EITHER = "#{}\n#include <hip/hip_runtime.h>\n#else\n#include <cuda_runtime.h>\n#endif\n"
SHUFFLE = "template <class T> __global__ void k(T* y) { *y = __shfl_up_sync(~0u, *y, 1); }\n"


@pytest.fixture
def arch_of(project):
    def arch_of(text, name="k.cu", flags="", defines=(), hipcc=None, nvcc=None, **options):
        source = project.write(name, "")
        source.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        builder = Builder(project.builddir, *toolchains(hipcc, nvcc), run_id="one", **options)
        request = Request(source, "k", HIP, project.path, tuple(flags.split()), defines)
        return CudaDetection(builder).arch_of(request)

    project.write("inc/common.h", '#ifndef _COMMON_H\n#define _COMMON_H\n#include "mma.h"\n#endif')
    project.write("shim/cuda_runtime.h", "#include <hip/hip_runtime.h>")
    return arch_of


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        (RUNTIME, {}, CUDA),
        ("#include <cub/cub.cuh>", {"name": "k.hip"}, CUDA),
        ("#include <thrust/sort.h>", {}, CUDA),
        ("#include <common.h>", {"flags": "-I inc", "name": "k.cpp"}, CUDA),
        ("", {"flags": "-include inc/common.h"}, CUDA),
        ("#define H <cuda_fp16.h>\n#include H", {}, CUDA),
        (RUNTIME, {"flags": "-gencode arch=compute_90,code=sm_90"}, "sm_90"),
        (RUNTIME, {"flags": "-arch=sm_52"}, CUDA),
        (RUNTIME, {"flags": "-Ishim"}, HIP),
        (f"// {RUNTIME}/*\n{RUNTIME}*/\n#if 0\n{RUNTIME}#endif", {}, HIP),
        (EITHER.format("ifdef __HIPCC__") + SHUFFLE, {}, HIP),
        (EITHER.format("if !defined(__NVCC__) && \\\n !(__CUDA_ARCH__ >= 700)"), {}, HIP),
        (EITHER.format("if USE_ROCM"), {"flags": "-DUSE_ROCM"}, HIP),
        (EITHER.format("if USE_ROCM"), {"defines": (("USE_ROCM", "1"),)}, HIP),
        (EITHER.format("if USE_ROCM"), {}, CUDA),
        ("#include <hip/hip_runtime.h>\n#include <thrust/sort.h>", {}, HIP),
        (SHUFFLE, {}, CUDA),
        (SHUFFLE, {"name": "k.hip"}, HIP),
        ("#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)\n" + SHUFFLE, {}, HIP),
        ('__device__ void f(int x) { asm("mov.u32 %0, %%laneid;" : "=r"(x)); }', {}, CUDA),
        ('__device__ void f(int x) { asm("v_mov_b32 %0, 1" : "=v"(x)); }', {}, HIP),
        ("__global__ void k() {}", {"flags": "--use_fast_math"}, CUDA),
        ("__global__ void k() {}", {}, HIP),
    ],
)
def test_what_the_text_settles(arch_of, text, more, expected):
    assert arch_of(text, hipcc="absent", nvcc="absent", **more) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (EITHER.format("if __has_include(<hip/hip_runtime.h>)"), HIP),
        (EITHER.format("if __has_include(<absent.h>)"), CUDA),
        (SHUFFLE, CUDA),
        (
            "__device__ void __syncwarp() {}\n__global__ void k(int cudaCores) { __syncwarp(); }",
            HIP,
        ),
    ],
)
def test_hipcc_settles_the_rest_and_its_answer_is_kept(arch_of, text, expected):
    assert arch_of(text) == expected
    assert arch_of(text, hipcc="absent", compiles=False) == expected


def test_headers_that_a_wrapper_adds(arch_of, project):
    wrapper = project.write("hipcc", f'#!/bin/sh\nexec hipcc -I{project.path}/shim "$@"')
    wrapper.chmod(0o755)
    assert arch_of(f"{RUNTIME}// wrapped", hipcc=str(wrapper)) == HIP


def test_without_hipcc_any_cu_file_is_cuda(arch_of):
    text = "__global__ void neutral() {}"
    assert arch_of(text, hipcc="absent") == CUDA
    assert arch_of(text, compiles=False) == CUDA
    assert arch_of(text) == HIP


def condition(rng, depth):
    if not depth:
        return rng.choice(["0", "1", "2L", "A", "B", "C", "defined A", "defined(C)", "!B == 1"])
    form = rng.choice(["!({})", "{} && {}", "{} || {}", "({}) != ({})", "({}) < ({})"])
    return form.format(condition(rng, depth - 1), condition(rng, rng.randrange(depth)))


def test_conditions_agree_with_a_preprocessor():
    rng = random.Random(0)
    conditions = [condition(rng, number % 4) for number in range(300)]
    text = "".join(f"#if {each}\n1\n#else\n0\n#endif\n" for each in conditions)
    command = [shutil.which("c++"), "-E", "-P", "-DA=3", "-DB=0", "-"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    values = [evaluate(each, {"A": Macro("3"), "B": Macro("0")}) for each in conditions]
    assert all(value.certainty >= Certainty.LIKELY for value in values)
    assert [str(int(bool(value.number))) for value in values] == printed.split()


@pytest.mark.parametrize(
    ("path", "is_users"),
    [
        ("/usr/local/cuda-13.0/bin/../targets/x86_64-linux/include/cuda_fp16.hpp", False),
        ("/p/.venv/lib/python3.12/site-packages/nvidia/cu13/bin/..//include/cccl/cub/a.cuh", False),
        ("/opt/cuda/include/cooperative_groups.h", False),
        ("/home/me/project/cuda/include/reduce.cuh", True),
        ("../cuda/include/reduce.cuh", True),
    ],
)
def test_whose_header_it_is(path, is_users):
    assert (is_toolchain_file(path) or is_library_file(path)) != is_users
