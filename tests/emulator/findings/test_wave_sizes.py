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


def test_a_flag_makes_rdna_run_waves_of_64(project):
    # HIP's header refuses the flag for most chips, but HIP 5.2 allows it for gfx1032.
    project.write(
        "lanes.hip",
        """
        #include <hip/hip_runtime.h>
        __global__ void lanes(int* y) {
          const int from = __builtin_amdgcn_ds_bpermute(4 * 33, threadIdx.x);
          y[threadIdx.x] = 100 * __popcll(__ballot(1)) + from;
        }
        """,
    )
    project.write(
        "lanes_kernelspec.py",
        """
        import numpy as np
        from pytest_kernels import Kernel, Launch, Op, Out

        # A permute stays within each half of the wave.
        EXPECTED = np.repeat([6401, 6433], 32)

        lanes = Kernel(
            op=Op({"y": Out(64, dtype="int32")}, reference=lambda: EXPECTED),
            source="lanes.hip",
            entry="lanes",
            flags="-mwavefrontsize64",
            args="y",
            launch=lambda target: Launch(grid=1, block=target.wave_size),
            budget=dict(lane_utilization=1),
            smoke={},
        )
        """,
    )
    project.write(
        "test_wide_waves.py",
        """
        def test_lanes(gpu):
            y = gpu.out(64, "int32")
            gpu.kernel("lanes.hip", "lanes", flags="-mwavefrontsize64").launch(y, grid=1, block=64)
            print("target", gpu.target.wave_size)
            assert y.numpy().tolist() == [6401] * 32 + [6433] * 32
        """,
    )
    options = "--kernel-arch=gfx1032", "-m", "not unit", "-s"
    result = project.run(*options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*target 32", "*lanes.hip is compiled for waves of 64*"])
    result = project.run(*options, "--kernel-flags=-mwavefrontsize64")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*target 64"])
    result.stdout.no_fnmatch_line("*is compiled for waves*")
