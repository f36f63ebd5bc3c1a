"""A mistake fails only its own tests, with a short message that names its line."""

import pytest

OP = 'Op({{"x": In({dim}), "y": InOut("n")}}, lambda alpha, x, y: {result})'


def smoke(**changes):
    axes = {"dtype": "fp32", "block": 64, "alpha": 2.0, "n": 100} | changes
    return repr({axis: value for axis, value in axes.items() if value is not None})


def assert_no_frame_of_ours(result):
    result.stdout.no_fnmatch_line("*pytest_kernels/*.py:*")
    result.stdout.no_fnmatch_line("*_pytest/*.py:*: *in *")


@pytest.mark.parametrize(
    ("keyword", "value", "message"),
    [
        (
            "entry",
            '"saxpy<{dtype}, {blok}>"',
            "`blok`, which is not an axis; did you mean `block`?",
        ),
        ("defines", '{"B": "{blok}"}', "`blok`*did you mean `block`?"),
        ("args", '"alfa, x, y, n"', "`alfa`*did you mean `alpha`?"),
        ("args", "lambda alpah, x: ()", "`alpah`*did you mean `alpha`?"),
        ("args", '"alpha, x, y, n * 2"', "is not a name"),
        ("launch", "lambda blocks: None", "`blocks`*did you mean `block`?"),
        ("where", "lambda blok: True", "`blok`*did you mean `block`?"),
        ("where", "lambda: False", "no case: `where` drops every combination"),
        ("smoke", smoke(dtype=["fp32", "flaot16"]), "`flaot16`; did you mean `float16`?"),
        ("smoke", smoke(block=None, blcok=64), "`blcok`; did you mean `block`?"),
        ("smoke", smoke(n=[]), "its axis `n` has no values"),
        ("smoke", smoke(x=1), "the name of a tensor"),
        ("smoke", '["fp32"]', "must be a dict of axes"),
        ("extended", "dict(blok=[1, 2])", "`blok`; did you mean `block`?"),
        ("extended", "dict(n=iter([1]))", "make it a list"),
        ("source", 'SOURCE.replace("kernels.hip", "kernel.hip")', "did you mean `kernels.hip`?"),
        ("extneded", "{}", "no keyword `extneded`; did you mean `extended`?"),
        ("run", "3", "`run` replaces `args`"),
        ("op", '"relu"', "must be an `Op`"),
        ("allow", '{"rcae": "why"}', "did you mean `race`?"),
        ("allow", '{"race@a.hip": "why"}', "race@file.hip:65"),
        ("allow", '{"race": ""}', "must give the reason"),
        ("unsupported", '{"nan": "why"}', "the op has none"),
        ("tolerance", "1e-3", "must be a `Tolerance`"),
        ("tolerance", "Tolerance(ulps=-1)", "0 or more"),
        ("ctypes", '{"bflot16": "x"}', "did you mean `bfloat16`?"),
        ("marks", '["smoke"]', "tier"),
        ("marks", '[pytest.mark.usefixtures("seed")]', "would ignore"),
        ("flags", "[3]", "list of strings"),
        ("archs", '["gfx90a", "gxf11*"]', "`gxf11[*]`*did you mean `gfx11[*]`?"),
        ("archs", '"mi300"', "matches no architecture"),
        ("smoke", smoke(dtype=("fp32", "fp16")), "write several dtypes as a list"),
    ],
)
def test_mistake_found_while_collecting(write, saxpy, project, keyword, value, message):
    path = write(saxpy("bad", **{keyword: value}), saxpy("good"))
    lines = path.read_text().splitlines()
    line = next(at for at, text in enumerate(lines, 1) if text.startswith(f"    {keyword}="))
    result = project.run("-m", "unit")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(
        [f"a_kernelspec.py:{line}: *{message}*", "*`bad`, a_kernelspec.py:2"]
    )
    assert_no_frame_of_ours(result)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"op": OP.format(dim='"n"', result="x[1:]")}, "3: `reference` returns shape (99,)*"),
        ({"op": OP.format(dim='"nn"', result="x")}, "3: *`nn`*did you mean `n`?"),
        ({"op": OP.format(dim='"n"', result="0 * x")}, "3: an all-zero output would pass*"),
        ({"tolerance": "Tolerance(atol=1e9)"}, "9: an all-zero output would pass*too loose*"),
        (
            {
                "op": 'Op({"x": In("n"), "y": InOut("n"), "small": Out("n")},'
                ' lambda x: {"y": x, "small": x / 1e6})',
                "tolerance": "Tolerance(atol=1e-3)",
            },
            "9: an all-zero `small` would pass*too loose*",
        ),
        ({"op": OP.format(dim="lambda x: x.size", result="x")}, "3: *`x` needs `x`"),
        ({"smoke": smoke(n=(1, 2))}, "3: *a list or a range to give an axis several values"),
        ({"launch": "lambda n: Launch(n / 2, 64)"}, "7: `grid` takes integers*cdiv*"),
        ({"launch": "lambda n: (1, 64)"}, "7: `launch` must return a `Launch*"),
        ({"entry": None}, "2: `Kernel` needs `entry=`*"),
    ],
)
def test_mistake_found_by_the_unit_tier(write, saxpy, project, changes, message):
    write(saxpy(**changes))
    result = project.run("-m", "unit", "--kernel-hipcc=/absent/hipcc")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines([f"a_kernelspec.py:{message}"])
    assert_no_frame_of_ours(result)


@pytest.mark.parametrize(
    "args",
    [
        ["-m", "smoke"],
        ["-m", "not extended"],
        ["-m", "fp16 and kernel(tile='8x8') and streamk"],
        ["a_kernelspec.py::saxpy"],
        ["a_kernelspec.py::saxpy[fp32-block64-alpha2.0-n100]"],
    ],
)
@pytest.mark.parametrize("mistake", [{"args": '"z"'}, {"op": "ops.rleu"}], ids=["spec", "import"])
def test_a_broken_spec_is_not_deselected(write, saxpy, project, args, mistake):
    write(saxpy(**mistake))
    project.run(*args).assert_outcomes(failed=1)


def test_a_broken_spec_that_k_leaves_out_is_mentioned(write, saxpy, project):
    write(saxpy("bad", args='"z"'), saxpy("good"))
    result = project.run("-m", "unit", "-k", "good")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["kernels: a_kernelspec.py::bad is broken*"])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("x = (", ["b_kernelspec.py:2: SyntaxError: *"]),
        ("ops.rleu", ["> *ops.rleu", "did you mean `relu`?"]),
        ("from pytest_kernels import Kernal", ["did you mean `Kernel`?"]),
        ("Tolerance(ulp=3)", ["did you mean `ulps`?"]),
        ("assert_close(1, 1, ulp=3)", ["did you mean `ulps`?"]),
        ("np.ones(3, 'fp32')", ["*`numpy_dtype(dtype, target)` gives its numpy type"]),
        ("In('n', dtpye='fp32')", ["did you mean `dtype`?"]),
    ],
)
def test_a_file_that_cannot_be_imported_stops_no_other(write, saxpy, project, text, lines):
    write(saxpy())
    write(text, name="b_kernelspec.py")
    result = project.run("-m", "unit")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(lines)
    assert_no_frame_of_ours(result)


def test_a_kernel_whose_variable_is_reused_is_not_lost(write, saxpy, project):
    write(saxpy(), saxpy())
    result = project.run("-m", "unit")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["a_kernelspec.py:2: assign this `Kernel` to a variable*"])


@pytest.mark.parametrize(
    "changes",
    [
        {"where": "lambda n: n // 0"},
        {"launch": "lambda n: n // 0"},
        {"op": OP.format(dim='"n"', result="1 // 0")},
    ],
)
def test_an_exception_in_a_callable_shows_the_users_frame(write, saxpy, project, changes):
    write(saxpy(**changes))
    result = project.run("-m", "unit")
    result.stdout.fnmatch_lines(["> *// 0*", "E * ZeroDivisionError*", "rerun: pytest *"])
    assert_no_frame_of_ours(result)


def test_full_trace_shows_our_frames(write, saxpy, project):
    write(saxpy(args='"z"'))
    project.run("--full-trace").stdout.fnmatch_lines(["*pytest_kernels/spec/*"])


def test_an_axis_that_nothing_uses_is_mentioned(write, saxpy, project):
    write(saxpy(smoke=smoke(repeat=[1, 2])))
    result = project.run("-m", "unit")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["kernels: nothing in *saxpy uses its axis `repeat`"])


def test_an_output_that_is_rightly_zero_is_no_mistake(write, saxpy, project):
    op = 'Op({"x": In("n"), "y": InOut("n"), "flag": Out(1)}, lambda x: {"y": x, "flag": 0})'
    write(saxpy(op=op, tolerance="Tolerance(atol=1e-3)"))
    project.run("-m", "unit").assert_outcomes(passed=3)


def test_a_kernel_outside_a_spec_file_is_mentioned(write, saxpy, project):
    write(saxpy(), "def test_other(): pass", name="test_a.py")
    result = project.run("-W", "default")
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["*specs are not tested*does not match *_kernelspec.py"])


def test_a_spec_file_with_no_test_is_mentioned(write, saxpy, project):
    write(saxpy(), name="common.py")
    write("from common import saxpy")
    project.run().stdout.fnmatch_lines(["kernels: a_kernelspec.py defines no `Kernel`*"])


@pytest.mark.parametrize(
    ("changes", "tier"),
    [
        ({"extended": "dict(n=[])"}, "extended"),
        ({"extended": "dict(n=200)", "where": "lambda n: n > 100"}, "smoke"),
    ],
)
def test_a_tier_with_no_case_is_mentioned(write, saxpy, project, changes, tier):
    write(saxpy(**changes))
    result = project.run("-m", "unit")
    assert [line for line in result.outlines if "has no cases" in line] == [
        f"kernels: the {tier} tier of a_kernelspec.py::saxpy has no cases"
    ]


def test_a_run_that_would_never_start_is_refused(write, saxpy, project):
    write(saxpy(entry=None, args=None, launch=None, run="lambda gpu: (yield)"))
    project.run().stdout.fnmatch_lines(["a_kernelspec.py:6: `run` must be a plain function*"])


def test_xfail_does_not_excuse_an_absent_compiler(write, saxpy, project):
    write(saxpy(marks="pytest.mark.xfail"))
    project.run("-m", "smoke", "--kernel-hipcc=/absent/hipcc").assert_outcomes(failed=1)


def test_last_failed_reruns_only_the_failure(write, saxpy, project):
    write(saxpy(tolerance="Tolerance(atol=1e9)"))
    project.run("-m", "unit").assert_outcomes(passed=2, failed=1)
    project.run("-m", "unit", "--lf").assert_outcomes(failed=1)
