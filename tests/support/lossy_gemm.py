"""A GEMM with a known bug, for the tests of how failures are shown."""

import pytest

# It forgets the ragged end of K.
SOURCE = """
template <class T, int Tile>
__global__ void gemm(const T* a, const T* b, T* c, int m, int n, int k) {
  int row = blockIdx.y * Tile + threadIdx.y, col = blockIdx.x * Tile + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int i = 0; i < (k < Tile ? k : k / Tile * Tile); ++i)
    sum += float(a[row * k + i]) * float(b[i * n + col]);
  c[row * n + col] = T(sum);
}
"""
SPEC = """
from pytest_kernels import *

gemm = Kernel(
    op=%s,
    source="gemm.hip",
    entry="gemm<{dtype}, {tile}>",
    args="a, b, c, m, n, k",
    launch=lambda m, n, tile: Launch(grid=(cdiv(n, tile), cdiv(m, tile)), block=(tile, tile)),
    smoke=dict(%s),
    %s
)
"""


@pytest.fixture
def lossy_gemm(project):
    def write(axes, op="ops.gemm", more=""):
        project.write("gemm.hip", SOURCE)
        project.write("lossy_kernelspec.py", SPEC % (op, axes, more))

    return write
