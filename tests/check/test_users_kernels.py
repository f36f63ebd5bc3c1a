"""Right kernels, written otherwise than those in kernels/, pass the suites on the emulator."""

SOURCE = """
    #include <hip/hip_runtime.h>

    template <class T> __global__ void relu(const T* x, T* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = x[i] <= T(0) ? T(0) : x[i];
    }

    template <class T> __global__ void online_softmax(const T* x, T* y, int rows, int cols) {
      int row = blockIdx.x * blockDim.x + threadIdx.x;
      if (row >= rows) return;
      float top = -3e38f, sum = 0;
      for (int col = 0; col < cols; ++col) {
        float value = float(x[row * cols + col]), next = fmaxf(top, value);
        sum = sum * __expf(top - next) + __expf(value - next);
        top = next;
      }
      float scale = 1 / sum;
      for (int i = row * cols; i < (row + 1) * cols; ++i) {
        y[i] = T(__expf(float(x[i]) - top) * scale);
      }
    }

    // Column-major b, and a slice of k for each blockIdx.z.
    template <class T, class C>
    __global__ void split_k(const T* a, const T* b, C* c, int m, int n, int k) {
      int row = blockIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
      if (col >= n) return;
      C sum = 0;
      for (int i = k - 1 - int(blockIdx.z); i >= 0; i -= gridDim.z) {
        sum += C(a[row * k + i]) * C(b[col * k + i]);
      }
      atomicAdd(&c[row * n + col], sum);
    }

    __global__ void axpy(float alpha, const float* x, float* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] += alpha * x[i];
    }
"""


def test_other_right_kernels_pass(project):
    project.write("user.hip", SOURCE)
    project.write(
        "user_kernelspec.py",
        """
        from pytest_kernels import Kernel, Launch, cdiv, ops

        relu = Kernel(
            op=ops.relu, source="user.hip", entry="relu<{dtype}>", args="x, y, n",
            launch=lambda n: Launch(grid=cdiv(n, 128), block=128),
            smoke=dict(dtype=["fp64", "int8", "uint8", "int64"]),
        )
        softmax = Kernel(
            op=ops.softmax, source="user.hip", entry="online_softmax<{dtype}>",
            args="x, y, rows, cols", launch=lambda rows: Launch(grid=cdiv(rows, 64), block=64),
            smoke=dict(dtype=["fp32", "bf16"]),
        )
        gemm = Kernel(
            op=ops.gemm.using(layout="rcr", reduction="atomic"),
            source="user.hip", entry="split_k<{dtype}, {c_dtype}>", args="a, b, c, m, n, k",
            launch=lambda m, n, split_k: Launch(grid=(cdiv(n, 64), m, split_k), block=64),
            smoke=[
                dict(dtype="fp16", c_dtype="fp32", split_k=3),
                dict(dtype="int8", c_dtype="int32", acc_dtype="int32", split_k=2),
            ],
        )
        """,
    )
    outcomes = project.run("-m", "smoke").parseoutcomes()
    assert outcomes["passed"] > 80
    assert not outcomes.keys() & {"failed", "errors", "skipped"}


def test_the_suite_in_the_manual_runs(project, manual):
    project.write("my_suites.py", manual("suites.md", "python", "def cases"))
    project.write("user.hip", SOURCE)
    project.write(
        "axpy_kernelspec.py",
        """
        from my_suites import axpy as op
        from pytest_kernels import Kernel, Launch, cdiv

        axpy = Kernel(
            op=op, source="user.hip", entry="axpy", args="alpha, x, y, n",
            launch=lambda n, block: Launch(grid=cdiv(n, block), block=block),
            smoke=dict(block=64), unsupported={"nan": "not today"},
        )
        """,
    )
    result = project.run("-m", "smoke and axpy", "-rs")
    result.assert_outcomes(passed=3, skipped=2)
    result.stdout.fnmatch_lines(["*not today*"])
