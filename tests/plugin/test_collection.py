"""Which tests a spec becomes, their ids and their marks."""

import pytest

TIERS = {"unit", "smoke", "extended"}
UNITS = ["saxpy[well-formed]", "saxpy[reference-runs]", "saxpy[rejects-zeros]"]
TWO_TIERS = {
    "smoke": 'dict(dtype=["fp32", "fp16"], block=[256], alpha=[2.0], n=[1])',
    "extended": "dict(block=[64, 256])",
}
MILLION = "dict(n=range(1000, 2000), alpha=[float(a) for a in range(1000)])"


def test_extended_adds_only_what_smoke_lacks(write, saxpy, names):
    write(saxpy(**TWO_TIERS))
    smoke = ["saxpy[fp32-block256-alpha2.0-n1]", "saxpy[fp16-block256-alpha2.0-n1]"]
    extended = ["saxpy[fp32-block64-alpha2.0-n1]", "saxpy[fp16-block64-alpha2.0-n1]"]
    assert names("-m", "unit") == UNITS
    assert names("-m", "smoke") == smoke
    assert names("-m", "extended") == extended
    assert names("-m", "not extended") == UNITS + smoke
    assert names() == UNITS + smoke + extended


@pytest.mark.parametrize("head", ["", "pytestmark = pytest.mark.smoke\n"])
def test_each_test_has_one_tier(write, saxpy, project, head):
    write(head, saxpy(**TWO_TIERS))
    assert len(project.items("-m", "smoke")) == len(project.items("-m", "not (smoke or unit)")) == 2
    tiers = [[m.name for m in item.iter_markers() if m.name in TIERS] for item in project.items()]
    assert tiers == [["unit"]] * 3 + [["smoke"]] * 2 + [["extended"]] * 2


def test_lists_of_dicts_are_unions_and_extended_extends_each(write, saxpy, names):
    smoke = """[dict(dtype="fp32", block=64, alpha=1, n=range(1, 3)),
                dict(n=5, dtype=np.float16, block=32, alpha=1)]"""
    write(saxpy(smoke=smoke, extended="[dict(n=[2, 7]), dict(n=7)]"))
    assert names("-m", "smoke") == [
        "saxpy[fp32-block64-alpha1-n1]",
        "saxpy[fp32-block64-alpha1-n2]",
        "saxpy[fp16-block32-alpha1-n5]",
    ]
    assert names("-m", "extended") == [
        "saxpy[fp32-block64-alpha1-n7]",
        "saxpy[fp16-block32-alpha1-n2]",
        "saxpy[fp16-block32-alpha1-n7]",
    ]


def test_values_in_ids_and_in_cpp(write, saxpy, project):
    smoke = (
        'dict(dtype="Half", tile=(64, 64, 16), fast=True, mode="Mode::A", n=1, alpha=1, block=1)'
    )
    entry = '"k<{dtype}, {tile}, {tile[2]}, {fast}, {mode}, Size{1, {n}}, {target.wave_size}>"'
    write(saxpy(smoke=smoke, entry=entry, defines='{"T": "{dtype}", "B": "{block}", "ON": True}'))
    [item] = project.items("-m", "smoke")
    request = item.runner.requests(item.case)["kernel"]
    assert item.name == "saxpy[fp16-64x64x16-fast_True-Mode_A-n1-alpha1-block1]"
    assert request.entry == "k<__half, 64, 64, 16, 16, true, Mode::A, Size{1, 1}, 64>"
    assert request.defines == (("T", "__half"), ("B", "1"), ("ON", "true"))


def test_ctypes_override(write, saxpy, project):
    write(saxpy(ctypes='{"float32": "my_float"}'))
    [item] = project.items("-m", "smoke")
    assert item.runner.requests(item.case)["kernel"].entry == "saxpy<my_float, 64>"


def test_imported_kernels_are_not_collected_again_but_made_ones_are(write, saxpy, names):
    write(saxpy())
    factory = "def make():\n" + "".join(f"  {line}\n" for line in saxpy("k").splitlines())
    write(factory + "  return k\n", name="factory.py")
    write(
        """
        from a_kernelspec import saxpy
        from factory import make
        mine = make()
        alias = mine
        def test_beside(): pass
        """,
        name="b_kernelspec.py",
    )
    assert [name.partition("[")[0] for name in names("-m", "not unit")] == [
        "saxpy",
        "mine",
        "test_beside",
    ]


def test_a_named_file_is_collected_once_and_its_asserts_are_rewritten(write, saxpy, project):
    write(saxpy(), "def test_beside(): assert [1, 2] == [1, 3]")
    for args in ([], ["a_kernelspec.py"]):
        result = project.run("-m", "not smoke", *args)
        result.assert_outcomes(passed=3, failed=1)
        result.stdout.fnmatch_lines(["*At index 1 diff*"])


def test_kernel_files(write, saxpy, project, names):
    write(saxpy("ignored"))
    write(saxpy(), name="gpu/one.py")
    project.write("pytest.ini", "[pytest]\nkernel_files = gpu/*.py")
    assert names("-m", "unit") == UNITS


@pytest.mark.parametrize(
    ("expression", "count"),
    [
        ("fp16", 2),
        ("not fp16 and not unit", 2),
        ("bf16", 0),
        ("streamk", 7),
        ("smoke and kernel(dtype='fp16', block=256)", 1),
        ("kernel(block='64')", 2),
        ("kernel(alpha='2.0') and not kernel(block=64)", 2),
        ("extended or kernel(dtype='fp16')", 3),
    ],
)
def test_marks_select(write, saxpy, names, expression, count):
    write(saxpy(**TWO_TIERS, marks='["streamk"]'))
    assert len(names("--strict-markers", "-m", expression)) == count


def test_marks_that_a_conftest_adds_still_select(write, saxpy, project, names):
    write(saxpy(**TWO_TIERS))
    project.write(
        "conftest.py",
        """
        def pytest_collection_modifyitems(config, items):
            config.addinivalue_line("markers", "nightly")
            items[-1].add_marker("nightly")
        """,
    )
    assert names("-m", "nightly") == ["saxpy[fp16-block64-alpha2.0-n1]"]


@pytest.mark.parametrize("workers", ["0", "1"])
def test_an_axis_that_no_spec_has_is_an_error(write, saxpy, project, workers):
    write(saxpy())
    result = project.run("-n", workers, "-m", "unit or kernel(dtyp='fp16')")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*no spec has the axis `dtyp`; did you mean `dtype`?"])


def test_where_drops_and_the_summary_counts_once(write, saxpy, project):
    smoke = 'dict(dtype="fp32", block=[64, 2048], alpha=2.0, n=[1, 2, 3])'
    write(saxpy(smoke=smoke, where="lambda block: block <= 1024", archs='["gfx11*"]'))
    result = project.run("-m", "smoke", "-n", "2", "-rs")
    result.assert_outcomes(skipped=3)
    result.stdout.fnmatch_lines(["kernels: 3 combinations dropped by where="])
    result.stdout.fnmatch_lines(["SKIPPED *a_kernelspec.py*`saxpy` is for gfx11[*], not gfx90a"])


@pytest.mark.parametrize(
    ("archs", "runs"),
    [
        ("gfx942, GFX90A", True),
        (["gfx90a:xnack-"], True),
        (["gfx1250", "sm_*"], True),
        (["gfx1250", "sm_12*"], False),
    ],
)
def test_archs_are_spelt_as_on_the_command_line(write, saxpy, project, archs, runs):
    write(saxpy(archs=repr(archs)))
    [item] = project.items("-m", "smoke")
    assert (item.get_closest_marker("skip") is None) == runs


@pytest.mark.parametrize("keywords", ["fast=True, alpha=2", "fast='True', alpha='2.0'"])
def test_marks_match_a_value_or_its_spelling(write, saxpy, names, keywords):
    write(saxpy(smoke='dict(dtype="__half", block=64, n=1, alpha=[2.0, 2.5], fast=[True, False])'))
    assert names("-m", f"kernel({keywords})") == ["saxpy[fp16-block64-n1-alpha2.0-fast_True]"]


def test_several_archs(write, saxpy, names):
    smoke = 'dict(dtype="fp32", block=[32, 64], alpha=1, n=1)'
    write(saxpy(smoke=smoke, where="lambda block, target: block >= target.wave_size"))
    assert names("-m", "smoke", "--kernel-arch=gfx90a,GFX1030") == [
        "saxpy[gfx90a-fp32-block64-alpha1-n1]",
        "saxpy[gfx1030-fp32-block32-alpha1-n1]",
        "saxpy[gfx1030-fp32-block64-alpha1-n1]",
    ]


@pytest.mark.parametrize(
    ("args", "count"),
    [
        (["-m", "smoke"], 1),
        (["-m", "not extended"], 4),
        (["-m", "smoke and not slow or unit"], 4),
        (["a_kernelspec.py::saxpy[fp32-block64-alpha2.0-n100]"], 1),
        (["a_kernelspec.py::saxpy[well-formed]"], 1),
    ],
)
def test_an_excluded_tier_is_never_expanded(write, saxpy, names, args, count):
    write(saxpy(extended=MILLION, where="lambda n: n == 100 or 1 / 0"))
    assert len(names(*args)) == count


def test_a_huge_tier_can_be_narrowed(write, saxpy, names):
    write(saxpy(extended="dict(n=range(10**30), block=[32, 64, 128])"))
    case = "saxpy[fp32-block128-alpha2.0-n1234]"
    assert names(f"a_kernelspec.py::{case}") == [case]
    assert names("-m", "kernel(n=1234, block=128)") == [case]
    assert names("--kernel-set=n=1234", "-k", "block128") == [case]


@pytest.mark.parametrize("workers", ["0", "1"])
def test_too_many_cases_are_refused(write, saxpy, project, workers):
    write(saxpy(extended=MILLION))
    result = project.run("-n", workers)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*extended*saxpy has 1,000,000 *at most 100,000*-m smoke*"])


class TestSuites:
    SUITE = """
        def cases(tier, given, block):
            sizes = [block + 1] + [3 * block] * (tier == "extended")
            yield from ({} if "n" in given else {"n": n} for n in sizes)
            yield {"n": 1, "data": "nan"}
        suite = Op(
            {"x": In("n"), "y": InOut("n")}, lambda alpha, x, y: alpha * x + y, name="axpy",
            cases=cases, defaults={"data": "plain", "alpha": lambda n: n / 2},
            features={"nan": Feature(True, "NaN stays NaN")},
            needs=lambda data: ["nan"] * (data == "nan"),
        )
    """
    SPEC = {"op": "suite", "smoke": 'dict(dtype="fp32", block=8)', "extended": "{}"}  # noqa: RUF012

    def test_sizes_derive_from_the_block(self, write, saxpy, project, names):
        write(self.SUITE, saxpy(**self.SPEC))
        assert names("-m", "smoke") == ["saxpy[fp32-block8-n9]", "saxpy[fp32-block8-n1-nan]"]
        assert names("-m", "extended and axpy") == ["saxpy[fp32-block8-n24]"]
        [item] = project.items("-m", "kernel(alpha='4.5', data='plain')")
        assert item.case.axes["alpha"] == 4.5

    def test_given_sizes_win(self, write, saxpy, names):
        write(self.SUITE, saxpy(**self.SPEC))
        assert names("-m", "not unit", "--kernel-set=n=5") == [
            "saxpy[fp32-block8-n5]",
            "saxpy[fp32-block8-n5-nan]",
        ]

    def test_where_sees_the_suites_axes(self, write, saxpy, names):
        write(self.SUITE, saxpy(**self.SPEC, where="lambda n, block: n % block == 0"))
        assert names("-m", "not unit") == ["saxpy[fp32-block8-n24]"]

    def test_unsupported_skips_with_the_reason(self, write, saxpy, project):
        write(self.SUITE, saxpy(**self.SPEC, unsupported='{"nan": "uses fmaxf"}'))
        result = project.run("-m", "kernel(data='nan')", "-rs")
        result.assert_outcomes(skipped=1)
        result.stdout.fnmatch_lines(["SKIPPED *`nan` is unsupported: uses fmaxf"])

    def test_a_shared_suite_selects_by_tile(self, write, saxpy, names):
        smoke = 'dict(dtype=["fp32", "fp16"], tile=[(16, 16, 16), (8, 8, 8)])'
        launch = "lambda tile: Launch(1, tile[:2])"
        keywords = {"entry": '"k<{dtype}, {tile}>"', "args": '"a, b, c, m, n, k"', "launch": launch}
        write(saxpy(op="ops.gemm", smoke=smoke, **keywords))
        chosen = names("-m", "gemm and smoke and kernel(dtype='fp16', tile='16x16x16')")
        assert chosen
        assert chosen == [name for name in names() if name.startswith("saxpy[fp16-16x16x16-m")]
