"""The threads that a launch gets, and how its progress is shown."""

import importlib
import re
import sys

import pytest
import threadpoolctl
from support.terminal import on_a_terminal

from pytest_kernels import cli, cpu_share
from pytest_kernels.device.launch import LaunchProgress
from pytest_kernels.emulator.machine import launches, progress
from pytest_kernels.report import progress as display
from pytest_kernels.standin.session import Session

SOURCE = """
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

// Blocks that wait for each other depend on the schedule, so the launch is replayed.
__global__ void fill(int* y, int* next) {
  while (__atomic_load_n(next, __ATOMIC_ACQUIRE) != blockIdx.x) {}
  y[blockIdx.x] = 1;
  __atomic_store_n(next, blockIdx.x + 1, __ATOMIC_RELEASE);
}
__global__ void endless(volatile int* y) {
  while (blockIdx.x == 3 && ++*y != -1) {}
}
void launch_fill(int* y, int* next) { fill<<<5, 1>>>(y, next); }

int main(int argc, char**) {
  int* y;
  hipMalloc(&y, 24), hipMemset(y, 0, 24);
  launch_fill(y, y + 5), hipDeviceSynchronize();
  if (argc > 1 && !fork()) hipMemset(y, 0, 24), launch_fill(y, y + 5), hipDeviceSynchronize();
  if (wait(nullptr) < 0) puts("done");
}
"""
TESTS = """
import numpy as np, pytest
from pytest_kernels import NotEmulated, Program

__kernels__ = [program := Program(source="fill.hip", smoke={})]

def test_plain(gpu):
    y, next = gpu.out(5, "int32"), gpu.inout(np.zeros(1, np.int32))
    gpu.kernel("fill.hip", "fill").launch(y, next, grid=5, block=1)

def test_host(gpu):
    y, next = gpu.out(5, "int32"), gpu.inout(np.zeros(1, np.int32))
    gpu.function("fill.hip", "launch_fill")(y, next)

def test_endless(gpu):
    with pytest.raises(NotEmulated):
        gpu.kernel("fill.hip", "endless").launch(gpu.inout(np.zeros(1, np.int32)), grid=4, block=1)
"""
AT_ONCE = """
from pytest_kernels.emulator.machine import progress
progress.DELAY_SECONDS = 0
"""
STARTS = r"\d+s, 0 of 5 blocks finished in `fill`"
REPLAYS = r"\d+s, 0 of 5 blocks finished \(replay 1\) in `fill`"
ERASE = "\x1b[J"


@pytest.fixture
def fill(project, monkeypatch):
    project.write("fill.hip", SOURCE)
    project.write("fill_kernelspec.py", TESTS)
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.delenv(cpu_share.THREADS_VARIABLE, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return project


@pytest.fixture
def threads(monkeypatch):
    """The threads that each launch was given, in this process or in another."""
    given, launch, share = [], launches.Machine.launch, Session.share_of_threads
    monkeypatch.setattr(cpu_share, "cores", lambda: 6)
    monkeypatch.setattr(
        launches.Machine, "launch", lambda *a: given.append(a[1].cpu_threads) or launch(*a)
    )
    monkeypatch.setattr(Session, "share_of_threads", lambda s: given.append(share(s)) or given[-1])
    return given


@pytest.fixture
def every_line(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(display, "_LOG_SECONDS", 0)


@pytest.mark.parametrize("test", ["program", "test_plain", "test_host"])
def test_each_kind_of_test_gets_threads_and_logs_progress(fill, threads, every_line, capfd, test):
    result = fill.run(
        "-k", test, "-rA", "--kernel-threads=3", "--junitxml=out.xml", "-ojunit_logging=all"
    )
    result.assert_outcomes(passed=1)
    assert threads == [3]
    assert re.search(
        f"^kernels: {STARTS}$.*^kernels: {REPLAYS}$", capfd.readouterr().err, re.M | re.S
    )
    assert "finished" not in result.stdout.str() + (fill.path / "out.xml").read_text()


@pytest.mark.parametrize(
    ("variable", "arguments", "expected"),
    [
        ("", [], 6),
        ("2", [], 2),
        ("2", ["-o", "kernel_threads=4"], 4),
        ("bad", ["-o", "kernel_threads=4", "--kernel-threads= Auto"], 6),
    ],
)
def test_the_number_of_a_short_launch_that_shows_nothing(
    fill, threads, monkeypatch, capfd, variable, arguments, expected
):
    monkeypatch.setenv(cpu_share.THREADS_VARIABLE, variable)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 1e6)
    fill.run("-k", "test_plain", *arguments).assert_outcomes(passed=1)
    assert threads == [expected]
    assert "finished" not in capfd.readouterr().err


def test_a_bad_variable_is_named(fill, monkeypatch, capfd):
    monkeypatch.setenv(cpu_share.THREADS_VARIABLE, "many")
    message = "$PYTEST_KERNELS_THREADS: `many` is neither `auto` nor a number of threads"
    assert message in fill.run().stderr.str()
    capfd.readouterr()
    with pytest.raises(SystemExit, match="2"):
        cli.main(["run", "fill.hip"])
    assert message in capfd.readouterr().err


def test_workers_share_the_cores_and_the_terminal(fill, monkeypatch):
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    # The pool is larger than the share, as if a plugin had loaded numpy on a machine of 7 cores.
    fill.write(
        "conftest.py",
        AT_ONCE
        + "import numpy, threadpoolctl, pytest_kernels.cpu_share as cpu_share\n"
        + "threadpoolctl.threadpool_limits(7)\n"
        + "cpu_share.cores = lambda: 7\n",
    )
    fill.write(
        "test_share.py",
        """
        import os, threadpoolctl

        def test_share(gpu):
            assert gpu._state.device.backend.cpu_threads == 3
            assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {3}
            assert "OPENBLAS_NUM_THREADS" not in os.environ
        """,
    )
    options = f"--kernel-builddir={fill.builddir}", "--kernel-timeout=0.5"
    shown = on_a_terminal([sys.executable, "-m", "pytest", "-n2", "-kshare or endless", *options])
    _, drawn, after = shown.rpartition("3 of 4 blocks finished in `endless`\x1b[K")
    assert drawn
    assert "2 passed" in after.partition(ERASE)[2]


@pytest.mark.parametrize(("variable", "expected"), [("OTHER", 1), ("OMP", 3), ("OPENBLAS", 3)])
def test_a_users_limit_of_a_pool_stays(monkeypatch, variable, expected):
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(f"{variable}_NUM_THREADS", "3")
    importlib.import_module("numpy")
    openblas = threadpoolctl.ThreadpoolController().select(internal_api="openblas")
    with threadpoolctl.threadpool_limits(3):
        cpu_share.limit_pools(1)
        assert {pool["num_threads"] for pool in openblas.info()} == {expected}


def test_the_processes_of_run_share_its_threads(fill, threads, every_line, capfd):
    options = f"--builddir={fill.builddir}", "--threads", "9"
    assert cli.main(["run", *options, "fill.hip", "fork"]) == 0
    assert threads == [9, 4]
    printed = capfd.readouterr()
    assert printed.out == "done\n"
    assert len(re.findall(f"^pytest-kernels run: {REPLAYS}$", printed.err, re.M)) == 2


def test_run_erases_its_line_before_the_program_prints(fill):
    main = AT_ONCE + "from pytest_kernels.cli import main; raise SystemExit(main())"
    shown = on_a_terminal(
        [sys.executable, "-c", main, "run", f"--builddir={fill.builddir}", "fill.hip"]
    )
    assert re.search(f"pytest-kernels run: {REPLAYS}", shown)
    assert shown.endswith(f"{ERASE}done\r\n")


def test_a_log_gets_ever_fewer_lines(tmp_path):
    with (tmp_path / "log").open("wb") as log:
        shown = display.Progress(log.fileno(), redraws=False)
        for seconds in [*range(3, 200), 3]:
            shown.update_launch(1, LaunchProgress("k\x1b", "", 1000, 2000, seconds))
    assert (tmp_path / "log").read_text().splitlines() == [
        f"kernels: {seconds}s, 1,000 of 2,000 blocks finished in `k`"
        for seconds in (3, 6, 12, 24, 48, 96, 156, 3)
    ]
