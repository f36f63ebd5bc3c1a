"""What only NVIDIA has, on a real card. test_gpu_backend.py has what both vendors share."""

import shutil
import textwrap
from pathlib import Path

import pytest

from pytest_kernels.backends.select import choose

HERE = Path(__file__).parent
HEAD = """
import numpy as np
import pytest
from pytest_kernels import KernelFault, assert_close

def launch(gpu, entry, *args, grid=1, block=1, **more):
    gpu.kernel("nvidia.hip", entry).launch(*args, grid=grid, block=block, **more)

def fault(kind, match=None):
    return pytest.raises(KernelFault, match=match, check=lambda error: error.kind == kind)

def works(gpu):
    y = gpu.out(100, "fp32")
    launch(gpu, "fill<float>", y, 0, 100, block=64)
    assert_close(y.numpy(), np.arange(100))
"""

pytestmark = pytest.mark.skipif(
    not (Path("/dev/nvidiactl").exists() and shutil.which("nvcc")),
    reason="needs an NVIDIA GPU and nvcc",
)


@pytest.fixture
def run(project, real_gpus):
    def run(tests, *options):
        shutil.copy(HERE / "nvidia.hip", project.path)
        project.write("test_it.py", HEAD + textwrap.dedent(tests))
        return project.spawn("--kernel-backend=nvidia", *options)

    return run


def test_launch_limits(run):
    run("""
        @pytest.mark.parametrize("shape", [
            dict(block=65), dict(grid=(1, 65536)), dict(shared=1 << 20),
            dict(grid=1 << 20, cooperative=True),
        ])
        def test_refused(gpu, shape):
            with fault("bad-launch"):
                launch(gpu, "bounded", gpu.out(1, "int32"), **shape)
            works(gpu)

        def test_block_depth(gpu):
            with fault("bad-launch"):
                launch(gpu, "insist", 42, block=(1, 1, 65))

        def test_empty_grid(gpu):
            launch(gpu, "insist", 0, grid=0)

        def test_all_of_the_shared_memory(gpu):
            n = gpu.target.lds_bytes // 4
            assert n * 4 > 48 * 1024
            y = gpu.out(n, "int32")
            launch(gpu, "reverse", y, n, block=256, shared=4 * n)
            assert_close(y.numpy(), np.arange(n)[::-1])
    """).assert_outcomes(passed=7)


def test_arguments_symbols_and_cooperation(run):
    run("""
        def test_struct(gpu):
            y, x = gpu.out(1, "fp64"), np.arange(9, dtype=np.float32)
            launch(gpu, "pick", 3, (x, 8, 0.5), (0, 0, 0, 20), y)
            assert y.numpy()[0] == 27

        @pytest.mark.parametrize("again", range(2))
        def test_symbols(gpu, again):
            y = gpu.out(1, "int32")
            launch(gpu, "count", y)
            assert y.numpy()[0] == 103
            launch(gpu, "count", y, symbols={"mask": np.array([10, 20], np.int32)})
            assert y.numpy()[0] == 230

        def test_grid_sync(gpu):
            n = gpu.target.cus
            y = gpu.out(n, "int32")
            launch(gpu, "rotate", gpu.out(n, "int32"), y, grid=n, cooperative=True)
            assert_close(y.numpy(), np.roll(np.arange(n), -1))

        def test_printf(gpu, capfd):
            launch(gpu, "greet", 7)
            assert "hello 7" in capfd.readouterr().out
    """).assert_outcomes(passed=5)


def test_faults_leave_the_other_workers_of_a_card_alone(run):
    tests = """
        @pytest.mark.parametrize("number", range(20))
        def test_fault(gpu, number):
            launch(gpu, "store", None, 8)

        @pytest.mark.parametrize("number", range(4))
        def test_after(gpu, number):
            works(gpu)
    """
    result = run(tests, "-n4")
    result.assert_outcomes(failed=20, passed=4)
    result.stdout.fnmatch_lines(["*out-of-bounds*"])


def test_kinds_of_fault(run):
    run("""
        def test_assert(gpu):
            with fault("trap", "value == 42"):
                launch(gpu, "insist", 41)

        def test_misaligned(gpu):
            with fault("misaligned"):
                launch(gpu, "store", gpu.out(8, "int32"), 2)

        def test_after(gpu):
            works(gpu)
    """).assert_outcomes(passed=3)


def test_an_arch_with_a_suffix(run):
    tests = """
        def test(gpu):
            y = gpu.out(1, "int32")
            launch(gpu, "is_specific", y)
            assert y.numpy() == gpu.target.arch.endswith("a")
    """
    (target,) = choose("nvidia", []).targets
    if int(target.arch.removeprefix("sm_")) < 90:
        pytest.skip("suffixes begin with sm_90a")
    run(tests, f"--kernel-arch={target.arch},{target.arch}a").assert_outcomes(passed=2)


def test_hardware_agrees_with_the_recording(project, real_gpus, monkeypatch):
    monkeypatch.delenv("RECORD", raising=False)
    result = project.spawn(HERE / "judge/probes.py", "--noconftest", "--kernel-backend=nvidia")
    result.assert_outcomes(passed=9, skipped=1)
