"""The cache, as whole runs of pytest use it."""

import os

import pytest

SOURCE = """
#include "outer.h"
template <class T, int Block> __global__ void scale(const T* x, T* y, int n) {
  static_assert(Block != 3, "no threes");
  int i = blockIdx.x * Block + threadIdx.x;
  if (i < n) y[i] = T(FACTOR * float(x[i]));
}
"""
SPEC = """
from pytest_kernels import In, Kernel, Launch, Op, Out, cdiv

scale = Kernel(
    op=Op(tensors={"x": In("n"), "y": Out("n")}, reference=lambda x: 2 * x),
    source="scale.hip",
    entry="scale<{dtype}, {block}>",
    args="x, y, n",
    launch=lambda n, block: Launch(grid=cdiv(n, block), block=block),
    smoke=dict(dtype=["fp32", "fp16"], block=BLOCKS, n=[1, 100]),
)
"""


@pytest.fixture
def suite(project, spy, request):
    def write(folder, blocks):
        # The comment keeps tests and folders from sharing instances.
        project.write(f"{folder}/scale.hip", f"// {request.node.name} {folder}{SOURCE}")
        project.write(f"{folder}/outer.h", '#include "deep/inner.h"')
        project.write(f"{folder}/{folder}_kernelspec.py", SPEC.replace("BLOCKS", str(blocks)))
        return project.write(f"{folder}/deep/inner.h", "#define FACTOR 2")

    return write


def options(spy):
    return "-m", "smoke", "--kernel-backend=emulator", f"--kernel-hipcc={spy.path}"


def test_eight_workers_compile_each_instance_once_and_later_runs_none(project, spy, suite):
    folders = {"a": [16, 32], "b": [48, 64], "c": [96, 128]}
    for folder, blocks in folders.items():
        suite(folder, blocks)
    project.spawn("-n", "8", *options(spy)).assert_outcomes(passed=24)
    blocks = [block for blocks in folders.values() for block in blocks]
    assert spy.entries == sorted(f"scale<{t}, {b}>" for t in ("float", "__half") for b in blocks)
    assert spy.lines.count("unit") == spy.lines.count("checks") == 3

    spy.reset()
    project.run(*options(spy)).assert_outcomes(passed=24)
    project.run("-k", "fp16", "b", *options(spy)).assert_outcomes(passed=4)
    project.spawn("-n", "2", "c", *options(spy)).assert_outcomes(passed=8)
    assert spy.lines == ["call"] * 3  # each run asks the driver once


def test_a_source_that_compiles_only_without_the_checks_does_not_pass(project, spy, suite):
    suite("a", [32]).write_text(
        "#define FACTOR 2\n#if __has_feature(undefined_behavior_sanitizer)\n#error no\n#endif\n"
    )
    result = project.run(*options(spy))
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(
        ["not emulated: scale.hip does not compile with the checks*", "  no"]
    )


def test_a_nested_header_rebuilds_only_what_depends_on_it(project, spy, suite):
    header = suite("a", [32])
    suite("b", [64])
    project.run(*options(spy)).assert_outcomes(passed=8)
    before = header.stat()
    header.write_text("#define FACTOR 3")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    spy.reset()
    project.run(*options(spy)).assert_outcomes(passed=4, failed=4)
    assert spy.entries == ["scale<__half, 32>", "scale<float, 32>"]


def test_a_bad_instance_fails_its_own_tests_and_is_compiled_by_one_worker(project, spy, suite):
    suite("a", [3, 32])
    result = project.spawn("-n", "3", *options(spy))
    result.assert_outcomes(passed=4, failed=4)
    result.stdout.fnmatch_lines(["*scale.hip:4:*no threes*"])
    assert spy.entries.count("scale<float, 3>") == 1
