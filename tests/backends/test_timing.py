"""--kernel-time. On the double, times are the emulator's: only their plumbing is tested there."""

import json
import threading

import pytest

from pytest_kernels.backends.gpu.driver import Card
from pytest_kernels.backends.gpu.timing_lock import TimingLock
from pytest_kernels.device.archs import modelled_target

SOURCE = """
#include <hip/hip_runtime.h>
// It faults unless each launch starts from the first contents.
__global__ void bump(const float* x, float* y, int* once, int n) {
  int i = blockIdx.x * 64 + threadIdx.x;
  if (i == 0 && (*once)++) y[-(1l << 36)] = 0;
  if (i < n) y[i] += x[i];
}
"""
SPEC = """
from pytest_kernels import *

bump = Kernel(
    op=Op(
        dict(x=In("n"), y=InOut("n"), once=Scratch(1, dtype="int32", init="zero"), unused=In(999)),
        lambda x, y: x + y,
        flops=lambda n: n,
    ),
    source="bump.hip", entry="bump", args="x, y, once, n",
    launch=lambda n: Launch(grid=cdiv(n, 64), block=64),
    smoke=dict(dtype="fp32", n=100_000), budget=dict(bank_conflicts=0, spills=0),
)
"""


def test_times_and_rates(project, on_gpu):
    project.write("bump.hip", SOURCE)
    project.write("bump_kernelspec.py", SPEC)
    options = on_gpu, "-m", "smoke", "--kernel-time", "--kernel-repeats=5"
    result = project.spawn(*options, "--kernel-json=r.json", "--kernel-save=b.json")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(
        ["*`bank_conflicts` were not checked: only the emulator*", "*GPU µs*"]
    )
    report = json.loads((project.path / "r.json").read_text())
    assert report["cases"][0]["reason"] == (
        "the values are right, but the budget for `bank_conflicts` was not checked:"
        " only the emulator collects counters"
    )
    assert report["environments"][0]["driver"].startswith(("HIP ", "CUDA "))
    measured = report["cases"][0]["measurements"]
    time = measured["time"]
    assert "instructions" not in measured
    assert 0 < time["min_us"] <= time["median_us"]
    assert time["gb_per_s"] == pytest.approx(3 * 400_000 / time["median_us"] / 1e3)
    assert time["tflop_per_s"] == pytest.approx(100_000 / time["median_us"] / 1e6)
    assert f'"median_us": {time["median_us"]}' in (project.path / "b.json").read_text()


def test_a_budget_that_cannot_be_checked_hides_no_wrong_value(project, on_gpu):
    project.write("bump.hip", SOURCE)
    project.write("bump_kernelspec.py", SPEC.replace("x + y", "x - y"))
    project.spawn(on_gpu, "-m", "smoke").assert_outcomes(failed=1)


@pytest.mark.parametrize(("medians", "status"), [([100], 0), ([200, 100], 0), ([200, 200], 1)])
def test_a_slowdown_must_show_twice(project, on_gpu, medians, status):
    project.write("bump.hip", SOURCE)
    project.write("bump_kernelspec.py", SPEC.replace("100_000", "1"))
    clock = """
        from pytest_kernels.backends.gpu.backend import GpuBackend

        medians = %s
        GpuBackend.time = lambda self, repeats: [medians.pop(0) / 1e6] * repeats
    """
    options = on_gpu, "-m", "smoke", "--kernel-time"
    project.write("conftest.py", clock % [100])
    project.spawn(*options, "--kernel-save=b.json")
    project.write("conftest.py", clock % f"{medians}  # now")
    result = project.spawn(*options, "--kernel-compare=b.json")
    assert result.ret == status
    assert ("time in µs went from 100 to 200" in result.stdout.str()) == status


def test_a_timer_waits_for_users_and_keeps_later_ones_out(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    card = Card("card", "one", modelled_target("gfx90a"))
    first, second, timer = (TimingLock(card) for _ in range(3))
    order = []

    def take(turns, name, exclusive=False):
        def run():
            with turns.take(exclusive):
                order.append(name)

        thread = threading.Thread(target=run)
        thread.start()
        return thread

    with first.take():
        take(second, "beside").join()
        waiting = [take(timer, "timer", exclusive=True)]
        waiting[0].join(0.5)
        waiting.append(take(second, "later"))
        waiting[1].join(0.2)
        assert order == ["beside"]
    for thread in waiting:
        thread.join()
    assert order == ["beside", "timer", "later"]
    for turns in (first, second, timer):
        turns.close()
