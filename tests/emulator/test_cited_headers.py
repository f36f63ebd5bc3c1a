"""Findings cite the user's headers, whatever their folders are called, and no installed one."""

import pytest


@pytest.mark.parametrize("folder", ["include/hip", "rocprim/include/rocprim"])
def test_a_header_in_a_folder_named_like_a_library_is_the_users(project, folder):
    project.write(
        f"{folder}/tally.h",
        """
        __device__ void tally(int* counts, int at) {
          atomicAdd(counts + at, 1);
        }
        """,
    )
    project.write(
        "count.hip",
        f"""
        #include "{folder}/tally.h"
        __global__ void count(int* counts) {{ tally(counts, threadIdx.x); }}
        """,
    )
    project.write(
        "test_count.py",
        """
        import numpy as np
        import pytest
        from pytest_kernels import KernelFault

        def test_count(gpu):
            counts = gpu.inout(np.zeros(3, np.int32))
            with pytest.raises(KernelFault) as caught:
                gpu.kernel("count.hip", "count").launch(counts, grid=1, block=4)
            assert [str(line) for line in caught.value.lines] == ["tally.h:2", "count.hip:2"]
        """,
    )
    project.run("--kernel-backend=emulator").assert_outcomes(passed=1)
