"""The NVIDIA back end on a real card. These skip where there is none."""

import shutil
import textwrap
from pathlib import Path

import pytest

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
def run(project):
    def run(tests, *options):
        shutil.copy(HERE / "nvidia.hip", project.path)
        project.write("test_it.py", HEAD + textwrap.dedent(tests))
        return project.spawn("--kernel-backend=nvidia", *options)

    return run


def test_poison(run):
    run("""
        @pytest.mark.parametrize("dtype", ["fp32", "bf16", "int8", "uint64"])
        def test(gpu, dtype):
            entry = f"fill<{gpu.ctype(dtype)}>"
            y = gpu.out(100, dtype)
            launch(gpu, entry, y, 0, 100)
            assert_close(y.numpy(), np.arange(100))
            y = gpu.out(100, dtype)
            with fault("unwritten-output", "of 100"):
                launch(gpu, entry, y, 0, 90)
                y.numpy()
    """).assert_outcomes(passed=4)


def test_guard_bands_and_inputs(run):
    run("""
        @pytest.mark.parametrize(("first", "last"), [(-1, 100), (0, 101)])
        def test_guard(gpu, first, last):
            with fault("out-of-bounds", "`y`"):
                launch(gpu, "fill<float>", gpu.out(100, "fp32"), first, last)

        def test_input(gpu):
            with fault("input-modified", "`y`"):
                launch(gpu, "fill<float>", np.zeros(100, np.float32), 7, 8)
    """).assert_outcomes(passed=3)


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


@pytest.mark.parametrize("workers", [0, 4])
def test_twenty_faults_in_a_row_lose_no_test(run, workers):
    tests = """
        @pytest.mark.parametrize("number", range(20))
        def test_fault(gpu, number):
            launch(gpu, "store", None, 8)

        @pytest.mark.parametrize("number", range(4))
        def test_after(gpu, number):
            works(gpu)
    """
    result = run(tests, f"-n{workers}")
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


def test_timeout(run):
    tests = """
        def test_slow(gpu):
            with fault("hang"):
                launch(gpu, "linger", 8_000_000_000)

        def test_after(gpu):
            works(gpu)
    """
    run(tests, "--kernel-timeout=1.5").assert_outcomes(passed=2)


def test_hardware_agrees_with_the_recording(project, monkeypatch):
    monkeypatch.delenv("RECORD", raising=False)
    result = project.spawn(HERE / "judge/probes.py", "--noconftest", "--kernel-backend=nvidia")
    result.assert_outcomes(passed=9, skipped=1)
