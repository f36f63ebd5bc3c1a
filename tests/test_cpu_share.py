"""Which cores a process may use."""

import os
import subprocess
import sys

import pytest

from pytest_kernels import cpu_share

V1 = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {}, 600),
        ("0::/", {"cpu.max": "max 100000"}, 600),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/a/b:c", {"a/cpu.max": "400000 100000", "a/b:c/cpu.max": "800000 100000"}, 4),
        ("2:cpu,cpuacct:/docker/1\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "500000"}, 5),
        ("2:cpu:/\n1:cpuset:/", V1 | {"cpu/cpu.cfs_quota_us": "-1"}, 600),
    ],
)
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    for name, text in {"own": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cpu_share, "_CGROUP", tmp_path)
    monkeypatch.setattr(cpu_share, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(600))
    assert cpu_share.cores() == cores
    assert cpu_share.share(1) == min(cores, 256)
    assert cpu_share.share(4) == max(cores // 4, 1)


def test_numpy_starts_only_its_share_of_threads_and_leaves_no_variable(tmp_path):
    code = """if True:
        import os, threadpoolctl
        from pytest_kernels import cpu_share
        cpu_share.load_numpy(1)
        assert [pool["num_threads"] for pool in threadpoolctl.threadpool_info()] == [1]
        assert "OPENBLAS_NUM_THREADS" not in os.environ"""
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
