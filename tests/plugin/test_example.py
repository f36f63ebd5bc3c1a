"""The spec that the manual opens with, and a shared suite, in all three tiers."""

GEMM = """
    #include <hip/hip_runtime.h>

    template <class T, int Rows, int Columns, int Depth>
    __global__ void gemm(const T* a, const T* b, T* c, int m, int n, int k) {
      int row = blockIdx.y * Rows + threadIdx.y, column = blockIdx.x * Columns + threadIdx.x;
      if (row >= m || column >= n) return;
      float sum = 0;
      for (int d = 0; d < k; ++d) sum += float(a[row * k + d]) * float(b[d * n + column]);
      c[row * n + column] = T(sum);
    }
"""


def test_own_reference_and_shared_suite(write, saxpy, project):
    project.write("gemm.hip", GEMM)
    write(
        saxpy(
            smoke='dict(dtype=["fp32", "fp16"], block=[256], alpha=[2.0], n=[1, 1000])',
            extended="dict(block=[64, 256, 1024])",
        ),
        """
        gemm = Kernel(
            op=ops.gemm,
            source="gemm.hip",
            entry="gemm<{dtype}, {tile}>",
            args="a, b, c, m, n, k",
            launch=lambda m, n, tile: Launch(
                grid=(cdiv(n, tile[1]), cdiv(m, tile[0])), block=(tile[1], tile[0])
            ),
            smoke=dict(dtype=["fp32", "fp16"], tile=[(16, 16, 16)]),
            extended=dict(tile=[(8, 32, 8), (64, 32, 16)]),
            where=lambda tile: tile[0] * tile[1] <= 1024,
        )
        """,
    )
    result = project.run(f"--kernel-builddir={project.path / 'cold'}")
    result.assert_outcomes(passed=len(project.items()))
    result.stdout.fnmatch_lines(
        ["kernels: 10 instances built, 0 reused*", "kernels: 2 combinations dropped by where="]
    )
