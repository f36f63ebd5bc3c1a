import pytest

SOURCE = """
#include <hip/hip_runtime.h>
__global__ void relu(const float* x, float* y, int n, float floor) {
  int i = blockIdx.x * 64 + threadIdx.x;
  if (i < n) y[i] = fmaxf(x[i], floor);
}
"""
SPEC = """
import numpy as np
from pytest_kernels import *
op = Op(
    {"x": In("n", init=lambda inputs: inputs), "y": Out("n")}, lambda x: np.maximum(x, 0),
    features={"nan": Feature(%s, "NaN stays NaN")},
    needs=lambda inputs: ["nan"] if inputs == "nan" else [],
)
relu = Kernel(
    op=op, source="k.hip", entry="relu", args="x, y, n, floor", launch=Launch(1, 64),
    smoke=dict(n=[8, 9], inputs=["positive", "random", "nan"], floor=%s), %s
)
"""


@pytest.fixture
def run(project):
    def run(default=True, floor=0.0, more="", *options):
        project.write("k.hip", SOURCE)
        project.write("a_kernelspec.py", SPEC % (default, floor, more))
        return (project.spawn if options else project.run)(*options)

    return run


def test_failures_of_one_feature_name_what_to_write(run):
    run(True, 0.0, "", "-n1").stdout.fnmatch_lines(
        [
            "kernels: all 2 failures of a_kernelspec.py::relu need the feature `nan`: NaN stays*",
            '  if the kernel is not meant to handle that, write unsupported={"nan": "why"}',
        ]
    )
    assert run(more='unsupported={"nan": "why"}').ret == 0
    run(False, more='supported=["nan"]').stdout.fnmatch_lines(["*in place of*`supported`"])


@pytest.mark.parametrize("floor", [0.1, 9.0])
def test_other_failures_get_no_such_advice(run, floor):
    result = run(floor=floor)
    assert result.ret == 1
    result.stdout.no_fnmatch_line("*write unsupported=*")
