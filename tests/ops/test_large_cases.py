"""The cases of the costly features, `large_offsets` and `large_batch`, as users meet them."""

from pathlib import Path

import pytest

SPEC = """
    from pytest_kernels import Kernel, Launch, cdiv, ops

    transpose = Kernel(
        op=ops.transpose,
        source={source!r},
        entry="transpose<{types}>",
        args="x, y, rows, cols, ldx, ldy, batch",
        launch=lambda rows, cols, batch: Launch(grid={grid}, block={block}),
        smoke=dict(tile=8),
        {more}
    )
"""
OFFSET_CASES = 6


@pytest.fixture
def run(project):
    def run(types, *args, grid="cdiv(batch * rows * cols, 64)", block=64, more=""):
        source = str(Path(__file__).with_name("large.hip"))
        text = SPEC.format(source=source, types=types, grid=grid, block=block, more=more)
        project.write("large_kernelspec.py", text)
        return project.run("-m", "extended", "-rs", *args)

    return run


def test_a_spec_without_an_extended_tier_gets_only_the_costly_cases(run):
    run("int64_t, int").assert_outcomes(passed=OFFSET_CASES + 1)


def test_an_empty_extended_tier_has_none(run):
    assert run("int64_t, int", more="extended=[]").ret == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize(
    ("types", "feature", "failed", "skipped"),
    [
        ("int, int", "large_offsets", OFFSET_CASES, OFFSET_CASES),
        # The offsets of three rows stay under 2³².
        ("unsigned, int", "large_offsets", OFFSET_CASES - 2, OFFSET_CASES),
        ("int64_t, uint16_t", "large_batch", 1, 1),
    ],
)
def test_a_narrow_index_fails_until_its_feature_is_declined(run, types, feature, failed, skipped):
    declined = f'unsupported={{"{feature}": "why"}}'
    result = run(types)
    result.assert_outcomes(failed=failed, passed=OFFSET_CASES + 1 - failed)
    result.stdout.fnmatch_lines([f"this case tests that *, write {declined}"])
    run(types, more=declined).assert_outcomes(skipped=skipped, passed=OFFSET_CASES + 1 - skipped)


def test_a_batch_along_y_is_a_bad_launch_where_the_grid_is_limited(run, recent_hipcc, monkeypatch):
    monkeypatch.setenv("HIPCC", recent_hipcc)
    result = run("int64_t, int", "--kernel-arch=gfx1200", "-k", "batch65543", grid="(1, batch)")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["bad-launch*has 65543 in y*", '*unsupported={"large_batch": "why"}']
    )


def test_a_case_that_is_too_slow_to_emulate_is_skipped_and_says_so(run):
    # The prediction ends this launch long before the timeout would.
    result = run("int64_t, int", "-k", "batch65543", grid="(4096, 1023)", block=1024)
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(
        ["SKIPPED*large_kernelspec.py*`large_batch` was not tested: *more than 15 s*"]
    )
