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


def test_each_output_of_a_check_counts(judge):
    failed = judge("""
        def spec(check, z=0, n=9):
            tensors = {"x": In("n"), "y": Out("n"), "z": Out("n", init=lambda n: np.full(n, z))}
            return Kernel(
                op=Op(tensors, check=check), source=SOURCE, entry="times", smoke=dict(n=n),
                args=lambda x, y, n: (x, y, 2.0, n), launch=Launch(1, 64),
            )
        right_both = spec(lambda x, y, z: (y == 2 * x, z == 5), z=5)
        right_flag = spec(lambda x, y, z: (y == 2 * x, z == 0))
        right_in_one_case = spec(lambda x, y, z: (y == 2 * x, z[1:] == 5), z=5, n=[1, 9])
        wrong_ignored = spec(lambda x, y, z: y == 2 * x, z=5, n=[1, 9])
        wrong_ignored_zeros = spec(lambda x, y, z: y == 2 * x)
    """)
    for name in ("wrong_ignored", "wrong_ignored_zeros"):
        assert "an all-zero `z`" in failed[name]


def test_each_dtype_counts(project, specs):
    specs("""
        a = Kernel(
            op=Op(
                {"x": In(9, dtype="fp32"), "y": Out(9, dtype="fp32")}, lambda x: 2 * x,
                bound=lambda acc_dtype: 100 if acc_dtype == "fp16" else 0,
            ),
            source=SOURCE, entry="times", args=lambda x, y: (x, y, 2.0, 9), launch=Launch(1, 64),
            smoke=dict(acc_dtype=["fp32", "fp16"]),
        )
    """)
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*an all-zero `y` would pass every smoke case in *fp16*"])


def test_an_update_must_exceed_the_tolerance(judge):
    failed = judge("""
        def step(rate, factor, bound=None, **more):
            return Kernel(
                op=Op({"y": InOut(9)}, lambda y, rate: y * (1 + rate), bound=bound), source=SOURCE,
                entry="times", args=lambda y, rate: (y, y, factor(rate), 9), launch=Launch(1, 64),
                smoke=dict(rate=rate), **more,
            )
        loose, update, nothing = Tolerance(rtol=0.01), lambda rate: 1 + rate, lambda rate: 1.0
        right_in_one_case = step([1e-3, 0.5], update, tolerance=loose)
        right_unchanged = step(0.0, update, tolerance=loose)
        wrong_tolerance = step(1e-3, nothing, tolerance=loose)
        wrong_bound = step(1e-3, nothing, bound=lambda y: 0.01 * abs(y))
    """)
    assert "leaves `y` unchanged would pass every smoke case" in failed["wrong_tolerance"]
    assert "`bound` allows more than the update" in failed["wrong_bound"]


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
