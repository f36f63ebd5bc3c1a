"""A small project of known size, for the tests of whole runs and of commands."""

import os
import shutil
import subprocess
import sys

import pytest

SOURCE = """
#include "factor.h"
template <class T, int Block> __global__ void scale(const T* x, T* y, int n) {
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
    smoke=dict(dtype=["fp32", "fp16"], block=[32, 64], n=[1, 100]),
    extended=dict(block=[128]),
)
"""
PLAIN = """
import numpy as np, pytest
from pytest_kernels import assert_close

@pytest.mark.smoke
def test_twice(gpu):
    x, y, z = np.ones(9, "f4"), gpu.out(9, "fp32"), gpu.out(9, "fp32")
    gpu.kernel("scale.hip", "scale<float, 16>").launch(x, y, 9, grid=1, block=16)
    assert_close(y.numpy(), 2 * x)
    gpu.kernel("scale.hip", "scale<float, 48>").launch(y, z, 9, grid=1, block=48)
    assert_close(z.numpy(), 4 * x)
"""


@pytest.fixture
def suite(project, request):
    """8 smoke cases of 4 instances, 4 extended ones of 2 more, and 3 unit tests."""
    # The comment keeps tests from sharing instances.
    project.write("k/scale.hip", f"// {request.node.name}{SOURCE}")
    project.write("k/factor.h", "#define FACTOR 2")
    project.write("k/scale_kernelspec.py", SPEC)
    project.write("pytest.ini", "[pytest]")
    return project


@pytest.fixture
def plain(suite):
    return suite.write("k/test_plain.py", PLAIN)


@pytest.fixture
def own_builddir(suite, tmp_path):
    suite.builddir = tmp_path / "build dir"
    return suite.builddir


@pytest.fixture
def command(suite):
    """Run `pytest-kernels`."""

    def run(*args):
        return suite.pytester.run(sys.executable, "-m", "pytest_kernels", *map(str, args))

    return run


@pytest.fixture
def start(suite):
    """Start pytest, and do not wait for it."""
    started = []

    def start(*args, **options):
        line = [sys.executable, "-m", "pytest", f"--kernel-builddir={suite.builddir}", *args]
        options |= dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        started.append(subprocess.Popen(line, cwd=suite.path, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def read_only():
    """Make trees read-only, and give what must precede a command for that to bind root too."""
    locked = []

    def lock(*trees):
        locked.extend(trees)
        subprocess.run(["chmod", "-R", "a-w", *trees], check=True)
        drop = [shutil.which("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        prefix = drop if os.geteuid() == 0 else []
        attempt = subprocess.run([*prefix, "touch", trees[0] / "probe"], capture_output=True)
        assert b"Permission denied" in attempt.stderr
        return prefix

    yield lock
    subprocess.run(["chmod", "-R", "u+w", *locked], check=True)
