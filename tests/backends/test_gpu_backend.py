"""What both vendors share. With REAL_GPU=amd or REAL_GPU=nvidia these run on real cards."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

MISBEHAVE = """
    @pytest.mark.parametrize("how", {}, ids=str)
    def test_it(gpu, how):
        y = gpu.inout(np.zeros(1, np.int32))
        gpu.kernel(SOURCE, "misbehave").launch(y, how, grid=1, block=2)
        assert y.numpy() == 1
"""


def test_buffers_and_variables(project, write_tests, on_gpu):
    write_tests(copy="buffers.py")
    result = project.run(on_gpu, "-m", "not unit", "-o", "kernel_files=test_it.py")
    result.assert_outcomes(passed=63)
    result.stdout.fnmatch_lines(["  out-of-bounds waived in 1 of 1 test: why"])


@pytest.mark.parametrize("style", ["abort", "error", "early"])
def test_faults(project, write_tests, on_gpu, monkeypatch, style):
    monkeypatch.setenv("HIP_DOUBLE_FAULTS", style)
    monkeypatch.setenv("HIP_SKIP_ABORT_ON_GPU_ERROR", str(int(style != "abort")))
    write_tests(copy="faults.py")
    project.run(on_gpu, "--kernel-timeout=4").assert_outcomes(passed=7)


def test_twenty_faults_in_a_row_lose_no_test(project, write_tests, on_gpu):
    write_tests(MISBEHAVE.format([1, 2] * 10 + [0]))
    before = psutil.Process().children(recursive=True)
    result = project.run(on_gpu)
    result.assert_outcomes(failed=20, passed=1)
    for kind in ("out-of-bounds", "trap"):
        assert (
            sum(line.startswith("E  ") and f"{kind} in `" in line for line in result.outlines) == 10
        )
    assert psutil.Process().children(recursive=True) == before


def test_printf_reaches_the_capture_of_its_own_test(project, write_tests, on_gpu):
    write_tests(MISBEHAVE.format([4, 0]))
    reports = project.run(on_gpu).reprec.getreports("pytest_runtest_logreport")
    printed = [sorted(report.capstdout.splitlines()) for report in reports if report.when == "call"]
    assert printed == [["lane 0 says 2.5", "lane 1 says 2.5"], []]


def test_a_thread_that_ends_takes_no_gpu_with_it(project, write_tests, on_gpu):
    write_tests("""
        from concurrent.futures import ThreadPoolExecutor

        def test_it(gpu):
            y, kernel = gpu.out(1, "int32"), gpu.kernel(SOURCE, "bounded")
            with ThreadPoolExecutor() as pool:
                pool.submit(kernel.launch, y, grid=1, block=1).result()
            kernel.launch(y, grid=2, block=1)
            assert y.numpy() == 2
    """)
    project.run(on_gpu).assert_outcomes(passed=1)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("how", "workers"), [("SIGKILL", 0), ("SIGINT", 0), ("SIGKILL", 1)])
def test_no_child_outlives_a_run_that_ends_during_a_hang(
    project, write_tests, on_gpu, how, workers
):
    write_tests("""
        def test_it(gpu):
            kernel = gpu.kernel(SOURCE, "misbehave")
            kernel.launch(gpu.out(1, "int32"), 0, grid=1, block=1)
            open("started", "w").close()
            kernel.launch(gpu.inout(np.zeros(1, np.int32)), 3, grid=1, block=1)
    """)
    options = [on_gpu, f"--kernel-builddir={project.builddir}", "--kernel-timeout=600"]
    with subprocess.Popen([sys.executable, "-m", "pytest", f"-n{workers}", *options]) as run:
        try:
            wait_for((project.path / "started").exists)
            time.sleep(0.5)
            children = psutil.Process(run.pid).children(recursive=True)
            assert len(children) == 1 + workers
            run.send_signal(getattr(signal, how))
            run.wait(60)
        finally:
            run.kill()
    wait_for(lambda: all(map(is_gone, children)))
