"""`run=` beside `entry=`."""

import pytest

from pytest_kernels.build.builder import Builder

RUN = {"args": None, "launch": None}
HALVES = """
def halves(first, second, alpha, x, y, n):
    first.launch(alpha / 2, x, y, n, grid=2, block=64)
    second.launch(alpha / 2, x, y, n, grid=1, block=128)
"""


def test_the_kernels_are_planned_and_launched(write, saxpy, project, monkeypatch):
    planned, plan = [], Builder.plan
    monkeypatch.setattr(
        Builder, "plan", lambda self, each: plan(self, planned.extend(each) or each)
    )
    one = "lambda kernel, alpha, x, y, n: kernel.launch({}, x, y, n, grid=2, block=64)"
    entries = '{"first": "saxpy<{dtype}, {block}>", "second": "saxpy<{dtype}, 128>"}'
    write(
        HALVES,
        saxpy("right", run=one.format("alpha"), **RUN),
        saxpy("wrong", run=one.format("-alpha"), **RUN),
        saxpy("two", run="halves", entry=entries, **RUN),
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=2, failed=1, deselected=9)
    result.stdout.fnmatch_lines(["FAILED *wrong*mismatch*"])
    assert [request.entry for request in planned] == ["saxpy<float, 64>", "saxpy<float, 128>"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            dict(run="lambda gpu: 0", **RUN),
            "`entry` is unused, because `run` has no parameter `kernel`",
        ),
        (dict(run="lambda kernel: 0", source=None, **RUN), "needs `source=`"),
        (dict(run="lambda x: 0", entry='{"x": "add"}', **RUN), "`x`, because that name is taken"),
        (dict(entry='{"a": "add"}'), "only `run` can launch several"),
    ],
)
def test_mistakes(write, saxpy, project, changes, message):
    write(saxpy(**changes))
    result = project.run("-m", "smoke")
    result.assert_outcomes(failed=1)
    assert message in result.stdout.str()
