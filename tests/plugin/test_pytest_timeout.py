"""pytest-timeout limits a test's own time, and not the builds that it waits for."""

import shutil

import pytest

LIMIT = 5
# Its first real compile outlasts the limit.
SLOW_HIPCC = f"""
#!/bin/sh
case "$*" in *unit*)
  [ -e "$0.slept" ] || {{ sleep {LIMIT + 1}; touch "$0.slept"; }}
esac
exec {shutil.which("hipcc")} "$@"
"""


@pytest.mark.parametrize(
    "options",
    [
        "--timeout-method=signal",
        "--timeout-method=thread -o timeout_func_only=true",
        "--timeout-method=signal -n2",
        "--timeout-method=thread -n2",
    ],
)
def test_a_slow_build_and_the_wait_for_it_fail_no_test(suite, options):
    hipcc = suite.write("hipcc", SLOW_HIPCC)
    hipcc.chmod(0o755)
    selection = ["-m", "smoke and kernel(block=32, dtype='fp32')"]
    arguments = [f"--timeout={LIMIT}", f"--kernel-hipcc={hipcc}", *selection, *options.split()]
    suite.spawn(*arguments).assert_outcomes(passed=2)
    assert hipcc.with_suffix(".slept").exists()


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_time_before_and_after_a_build_adds_up(project, tests, method):
    tests("""
        import time

        def test(gpu):
            time.sleep(0.7)
            gpu.kernel(SOURCE, "chain")
            time.sleep(0.7)
    """)
    result = project.spawn("--timeout=1", f"--timeout-method={method}")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*Timeout (>1.0s)*" if method == "signal" else "*+ Timeout +*"])


def test_a_long_launch_is_interrupted_and_the_run_goes_on(project, tests):
    tests("""
        @pytest.mark.timeout(1)
        def test_long(gpu):
            y = gpu.out(64, "fp32")
            gpu.kernel(SOURCE, "chain").launch(y, 2**31 - 1, 64, grid=1, block=64)

        def test_next(gpu): chain(gpu)
    """)
    result = project.spawn()
    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(["*Timeout (>1.0s)*"])
    assert "NotEmulated" not in result.stdout.str()
