"""A tier in which no case would reject zeros is no pass."""

import pytest

SPECS = """
def times(factor=2.0, n=50, reference=lambda x, factor: factor * x, bound=None, init=None, **more):
    return Kernel(
        op=Op({"x": In("n", init=init), "y": Out("n")}, reference, bound=bound),
        source=SOURCE, entry="times", args="x, y, factor, n", launch=Launch(1, 64),
        smoke=dict(factor=factor, n=n), **more,
    )
"""
LOOSE = "loose = times(0.0, [0, 1, 50], lambda x: 2 * x, tolerance=Tolerance(rtol=1))\n"


def test_specs_that_check_nothing(judge):
    failed = judge(
        SPECS
        + """
right_with_an_empty_case = times(n=[0, 50])
right_fills_with_zeros = times(0.0)
right_if_one_case_rejects = times([1e-9, 2.0], tolerance=Tolerance(atol=1e-3))
wrong_loose = times(0.0, reference=lambda x: 2 * x, tolerance=Tolerance(rtol=1))
wrong_bound = times(0.0, reference=lambda x: 2 * x, bound=lambda: 100)
wrong_only_empty = times(n=0)
wrong_unless_extended = times(n=0, extended=dict(n=50))
"""
    )
    assert "an all-zero `y` would pass every smoke case: `tolerance`" in failed["wrong_loose"]
    assert "the error bound is as large as" in failed["wrong_bound"]
    assert "the smoke tier checks nothing" in failed["wrong_only_empty"]


def test_each_output_counts(judge):
    failed = judge("""
        def spec(small, **more):
            tensors = {"x": In(9), "y": Out(9), "z": Out(1, init="zero")}
            return Kernel(
                op=Op(tensors, lambda x: {"y": 1e3 * x, "z": small}), source=SOURCE, entry="times",
                args=lambda x, y: (x, y, 1e3, 9), launch=Launch(1, 64), **more,
            )
        right_flag = spec(0, tolerance=Tolerance(atol=0.1))
        wrong_small = spec(0.05, tolerance=Tolerance(atol=0.1))
    """)
    assert "an all-zero `z`" in failed["wrong_small"]


@pytest.mark.parametrize(
    "selection",
    [
        ["a_kernelspec.py::sound[factor2.0-n0]", "a_kernelspec.py::loose[factor0.0-n0]"],
        ["-k", "n0"],
        ["-m", "kernel(n=0)"],
        ["-m", "smoke", "--kernel-set=n=0"],
    ],
)
def test_the_verdict_does_not_depend_on_the_selection(project, specs, selection):
    specs(SPECS + LOOSE + "sound = times(n=[0, 50])")
    result = project.run(*selection)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED *::loose*"])


def test_workers_and_shards_agree(project, specs):
    specs(SPECS + LOOSE + "sound = times(n=[0, 1, 50])")
    result = project.spawn("-m", "smoke", "-n2", "--kernel-shard=1/1")
    result.assert_outcomes(passed=3, failed=3)
    result.stdout.no_fnmatch_line("FAILED *::sound*")


def test_smoke_vouches_for_extended_only_if_it_runs_too(project, specs):
    specs(SPECS + "a = times(extended=dict(n=[0, 50]))")
    project.run("-m", "not unit").assert_outcomes(passed=2)
    project.run("-m", "extended").assert_outcomes(failed=1)


def test_a_sound_tier_calls_its_reference_once_for_each_case(project, specs):
    specs(
        SPECS
        + "a = times(n=[9, 0, 50], reference=lambda x: print('called') or 2 * x, bound=lambda: 0)"
    )
    result = project.run("-m", "smoke", "-s")
    result.assert_outcomes(passed=3)
    assert result.stdout.str().count("called") == 3
