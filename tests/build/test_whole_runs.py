"""Faults that befall a whole run. tests/build/test_build_cache.py has those of one build."""

import re
import sys
import time


def wait_for(file, process):
    while not file.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)


def test_two_runs_at_once_build_each_instance_once(suite, start):
    outputs = [run.communicate()[0] for run in (start("-m", "smoke"), start("-m", "smoke", "-n2"))]
    assert all("8 passed" in output for output in outputs), outputs
    assert sum(int(re.search(r"(\d+) instances? built", out)[1]) for out in outputs) == 4


def test_a_run_killed_in_mid_build(suite, start, tmp_path):
    hipcc, marker = tmp_path / "hipcc", tmp_path / "compiling"
    hipcc.write_text(f'#!/bin/bash\n[[ "$*" == *unit.hip* ]] && touch {marker}\nexec hipcc "$@"\n')
    hipcc.chmod(0o755)
    options = "-m", "smoke", f"--kernel-hipcc={hipcc}"
    run = start(*options)
    wait_for(marker, run)
    run.kill()
    suite.write("k/factor.h", "#define FACTOR 3")
    suite.run(*options).assert_outcomes(failed=8)
    suite.write("k/factor.h", "#define FACTOR 2")
    suite.run(*options).assert_outcomes(passed=8)


def test_a_changed_flag_is_never_a_stale_pass(suite):
    suite.write("k/factor.h", "")
    suite.run("-m", "smoke", "--kernel-flags=-DFACTOR=2").assert_outcomes(passed=8)
    suite.run("-m", "smoke", "--kernel-flags=-DFACTOR=3").assert_outcomes(failed=8)


def test_a_read_only_source_tree(suite, read_only, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    prefix = read_only(suite.path / "k")
    line = sys.executable, "-m", "pytest", "-m", "smoke", "--rootdir=k", "k"
    suite.pytester.run(*prefix, *line).assert_outcomes(passed=8)
    assert list(tmp_path.glob("pytest-kernels/**/unit.co"))


def test_pruning_spares_what_a_running_suite_has_taken(suite, own_builddir, start, command):
    suite.run("-m", "extended")
    suite.write(
        "k/test_waiting.py",
        """
        import pathlib, time
        import numpy as np

        def test_it(gpu):
            kernel = gpu.kernel("scale.hip", "scale<float, 128>")
            pathlib.Path("taken").touch()
            while not pathlib.Path("pruned").exists():
                time.sleep(0.05)
            y = gpu.out(1, "fp32")
            kernel.launch(np.ones(1, "f4"), y, 1, grid=1, block=128)
            assert y.numpy() == 2
        """,
    )
    run = start("k/test_waiting.py")
    wait_for(suite.path / "taken", run)
    prune = "cache", "prune", "--all", f"--kernel-builddir={own_builddir}"
    command(*prune).stdout.fnmatch_lines(
        ["removed 1 record, *; kept 2 in use by a running session"]
    )
    (suite.path / "pruned").touch()
    assert "1 passed" in run.communicate()[0]
    command(*prune).stdout.fnmatch_lines(["removed 2 records, *B"])
    suite.run("-m", "extended").stdout.fnmatch_lines(["kernels: 2 instances built*"])
