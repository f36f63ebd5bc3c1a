"""A user's own suite, and the specs and folders that override its features."""

import re
from pathlib import Path

import pytest

SUITE = """
from pytest_kernels import Feature, In, Op, Out

square = Op(
    name="square",
    tensors={"x": In("n", init=lambda inputs: inputs), "y": Out("n")},
    reference=lambda x: x * x,
    defaults={"dtype": "fp32", "n": 8},
    cases=lambda: [{"inputs": inputs} for inputs in ("random", "nan", "denormal")],
    features={"nan": Feature(True, "NaN stays"), "denormal": Feature(False, "none is flushed")},
    needs=lambda inputs: [] if inputs == "random" else [inputs],
)
"""
OFF = "`denormal` is off unless `supported` names it: none is flushed"


@pytest.fixture
def spec(project, write):
    project.write("suites.py", SUITE)
    project.pytester.syspathinsert()

    def spec(name, keywords=""):
        text = f"from suites import square\nk = Kernel(op=square, run=lambda: None, {keywords})"
        write(text, name=f"{name}_kernelspec.py")

    return spec


@pytest.fixture
def skips(project):
    def skips(*args):
        found = {}
        for item in project.items("-m", "smoke", *args):
            assert item.name.startswith("k["), item.name
            reasons = [mark.kwargs["reason"] for mark in item.iter_markers("skip")]
            found.setdefault(item.path.name.partition("_")[0], []).extend(reasons)
        return found

    return skips


def test_the_manuals_suite_judges_a_kernel(project, write, saxpy):
    page = (Path(__file__).parents[2] / "docs/suites.md").read_text(encoding="utf-8")
    project.write("shared.py", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1])
    suite = dict(op="axpy", smoke="dict(block=64)")
    write(
        "from shared import axpy\n",
        saxpy("right", **suite),
        saxpy("no_tail", launch="Launch(1, 64)", supported='["denormal"]', **suite),
    )
    result = project.run("-m", "axpy and not extended")
    result.assert_outcomes(passed=7 + 7, skipped=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED *no_tail[[]block64-n65]*"])


def test_a_spec_overrides_both_ways(spec, skips):
    spec("plain")
    spec("both", 'unsupported={"nan": "fmaxf"}, supported=["denormal"]')
    assert skips() == {"plain": [OFF], "both": ["`nan` is unsupported: fmaxf"]}


def test_the_nearest_folder_wins_and_then_the_spec(project, spec, skips):
    project.write("a b/conftest.py", 'kernel_unsupported = {"nan": "fast"}')
    project.write("a b/c/conftest.py", 'kernel_supported = ["denormal"]')
    project.write("a b/c/d/conftest.py", 'kernel_supported = ["nan"]')
    for name in "outside", "a b/top", "a b/c/middle", "a b/c/d/low":
        spec(name)
    spec("a b/c/own", 'supported="nan", unsupported={"denormal": "mine"}')
    fast = "`nan` is unsupported: fast"
    assert skips() == {
        "outside": [OFF],
        "top": [fast, OFF],
        "middle": [fast],
        "low": [],
        "own": ["`denormal` is unsupported: mine"],
    }
    assert skips("a b/c/middle_kernelspec.py") == {"middle": [fast]}


def test_a_folder_may_name_features_of_other_suites(project, spec, skips):
    names = ["relu.nan", "inf", "square.denormal", "zzz"]
    project.write("conftest.py", f"kernel_unsupported = {dict.fromkeys(names, 'no')}")
    spec("a")
    assert skips() == {"a": ["`denormal` is unsupported: no"]}
    notes = [line for line in project.run("--co").outlines if "no collected spec" in line]
    assert notes == ["kernels: conftest.py names the feature `zzz`, which no collected spec has"]


@pytest.mark.parametrize(
    ("conftest", "keywords", "message"),
    [
        ('kernel_unsupported = {"NaN": "x"}', "", "in conftest.py, *did you mean `nan`?"),
        ('kernel_supported = ["denormals"]', "", "did you mean `denormal`?"),
        ('kernel_supported = ["square.zzz"]', "", "choose from denormal, nan"),
        ('kernel_unsuported = {"nan": "x"}', "", "did you mean `kernel_unsupported`?"),
        ('kernel_unsupported = ["nan"]', "", "must be a dict"),
        ("", 'unsupported={"nan": ""}', "must give the reason for `nan`"),
        ("", 'supported=["denorm"]', "did you mean `denormal`?"),
        ("", 'supported=["nan"], unsupported={"nan": "x"}', "is in both"),
    ],
)
def test_mistakes(project, spec, conftest, keywords, message):
    project.write("conftest.py", conftest)
    spec("a", keywords)
    result = project.run("-m", "smoke")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*{message}*"])
