"""One run checks each case at both wave sizes."""


def test_a_kernel_that_assumes_wave64_fails_only_as_wave32(project):
    project.write(
        "sum.hip",
        """
        #include <hip/hip_runtime.h>
        template <bool kAssumes> __global__ void sum(const int* x, int* total) {
          const int width = kAssumes ? 64 : warpSize;
          int value = x[threadIdx.x];
          for (int by = width / 2; by; by /= 2) value += __shfl_down(value, by);
          if (threadIdx.x % width == 0) atomicAdd(total, value);
        }
        """,
    )
    project.write(
        "sum_kernelspec.py",
        """
        from pytest_kernels import In, InOut, Kernel, Launch, Op

        total = Kernel(
            op=Op(
                tensors={"x": In(128, dtype="int32"), "total": InOut(1, dtype="int32")},
                reference=lambda x, total: total + x.sum(),
            ),
            source="sum.hip",
            entry="sum<{assumes}>",
            args="x, total",
            launch=lambda: Launch(grid=1, block=128),
            smoke=dict(assumes=[False, True]),
        )
        """,
    )
    options = "--kernel-backend=emulator", "--kernel-arch=gfx90a,gfx1030"
    result = project.run("-m", "smoke", *options)
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*mismatch in `total`*", "FAILED *gfx1030-assumes_True*"])
