"""Findings cite the user's headers, and an installed library's only if the kernel is its own."""

import pytest

HEADER = """
__device__ void tally(int* counts) {
  atomicAdd(counts + threadIdx.x, 1);
}
__global__ void library_count(int* counts) { tally(counts); }
"""
SOURCE = """
#include <tally.h>
__global__ void count(int* counts) { tally(counts); }
"""
TEST = """
import numpy as np
import pytest
from pytest_kernels import KernelFault

def test_count(gpu):
    kernel = gpu.kernel("count.hip", {entry!r}, flags=["-I", {folder!r}])
    with pytest.raises(KernelFault) as caught:
        kernel.launch(gpu.inout(np.zeros(3, np.int32)), grid=1, block=4)
    assert [str(line) for line in caught.value.lines] == {lines!r}
"""


@pytest.mark.parametrize(
    ("folder", "entry", "lines"),
    [
        ("src/include/hip", "count", ["tally.h:2", "count.hip:2"]),
        ("rocprim/include/rocprim", "count", ["tally.h:2", "count.hip:2"]),
        ("{root}/rocm-6.4/include", "count", ["count.hip:2"]),
        ("{root}/rocm-6.4/include", "library_count", ["tally.h:2", "tally.h:4"]),
    ],
    ids=["named-like-hip", "checkout", "installed", "installed-kernel"],
)
def test_cited_lines(project, folder, entry, lines):
    folder = folder.format(root=project.path)
    project.write(f"{folder}/tally.h", HEADER)
    project.write("count.hip", SOURCE)
    project.write("test_count.py", TEST.format(entry=entry, folder=folder, lines=lines))
    project.run("--kernel-backend=emulator").assert_outcomes(passed=1)
