"""Tier marks on tests that use `gpu`."""

import pytest

SCAN = """
    @pytest.mark.smoke(dtype=["FP32"], block=[64])
    @pytest.mark.extended(block=[64, 1024])
    def test_scan(gpu, dtype, block): pass
"""


def tiers(item):
    return [mark.name for mark in item.iter_markers() if mark.name in ("smoke", "extended")]


def test_a_param_cannot_add_a_second_tier(write, project):
    write(
        """
        @pytest.mark.smoke(n=[1])
        @pytest.mark.parametrize("m", [1, pytest.param(2, marks=pytest.mark.extended)])
        def test_two(gpu, n, m): pass
        """,
        name="test_a.py",
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*a case would be in two tiers*"])


def test_marks_parametrize(write, project, names):
    write(SCAN, name="test_a.py")
    items = project.items()
    assert {item.name: tiers(item) for item in items} == {
        "test_scan[fp32-block64]": ["smoke"],
        "test_scan[fp32-block1024]": ["extended"],
    }
    assert items[0].callspec.params == {"dtype": "fp32", "block": 64}
    assert "extended" not in items[0].keywords
    assert names("-m", "not extended") == ["test_scan[fp32-block64]"]
    assert names("-m", "fp32 and kernel(block=1024)") == ["test_scan[fp32-block1024]"]
    assert names("-m", "unit") == []
    assert (
        project.run("-m", "unit", "test_a.py::test_scan").ret == pytest.ExitCode.NO_TESTS_COLLECTED
    )
    assert names("--kernel-set=block=8") == ["test_scan[fp32-block8]"]
    assert names("test_a.py::test_scan[fp32-block1024]") == ["test_scan[fp32-block1024]"]


def test_marks_of_a_class_and_bare_marks(write, project):
    write(
        """
        @pytest.mark.smoke([dict(tile=(1, 2)), dict(tile=(3, 4))])
        @pytest.mark.extended(tile=(5, 6))
        class TestTiles:
            @pytest.mark.parametrize("k", [7])
            def test_both(self, gpu, tile, k): pass

        @pytest.mark.smoke
        @pytest.mark.extended
        def test_bare(gpu): pass

        @pytest.mark.extended
        def test_slow(gpu): pass

        def test_unmarked(gpu): pass
        """,
        name="test_a.py",
    )
    assert {item.name: tiers(item) for item in project.items()} == {
        "test_both[1x2-7]": ["smoke"],
        "test_both[3x4-7]": ["smoke"],
        "test_both[5x6-7]": ["extended"],
        "test_bare": ["smoke"],
        "test_slow": ["extended"],
        "test_unmarked": [],
    }


def test_each_arch_runs_each_test(write, project):
    write(
        SCAN,
        """
        @pytest.mark.smoke
        def test_marked(gpu, request): assert gpu.target.arch in request.node.name
        def test_wave(gpu, request):
            assert gpu.target.wave_size == (32 if "gfx1030" in request.node.name else 64)
        """,
        name="test_a.py",
    )
    project.run("--kernel-arch=gfx90a,gfx1030").assert_outcomes(passed=8)


def test_an_excluded_tier_is_never_expanded(write, names):
    write(SCAN.replace("[64, 1024]", "range(10**9)"), name="test_a.py")
    assert names("-m", "smoke") == ["test_scan[fp32-block64]"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("extended(block", "extended(blok", "axis `blok`; did you mean `block`?"),
        ("FP32", "flaot", "unknown dtype `flaot`; did you mean `float`?"),
        (", block=[64])", ")", "`smoke` gives no value for the axis `block`"),
        ('["FP32"]', "[]", "no case*"),
    ],
)
def test_a_bad_mark_fails_only_its_test(write, project, old, new, message):
    write(SCAN.replace(old, new), "@pytest.mark.smoke\ndef test_other(): pass", name="test_a.py")
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([f"test_a.py:3: *{message}"])
