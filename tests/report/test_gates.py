"""Budgets and baselines."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_kernels.report import baseline

UNPADDED = "[TileCols + kPad]", "[TileCols]"
SQUARE = "-m", "smoke and kernel(dtype='fp32', tile='32x32')"
SPEC = """
chained = Kernel(
    op=Op(dict(y=Out(64)), lambda steps: 2 + (np.arange(64) - 2) * 0.5**steps),
    source=SOURCE, entry="chain", args=lambda y, steps: (y, steps, 64),
    launch=Launch(grid=1, block=64), smoke=dict(dtype="fp32", steps=[1, 100]),
    budget=%s,
)
"""


def test_a_transpose_that_loses_its_padding_is_red(project, shipped):
    shipped("transpose")
    project.run(*SQUARE).assert_outcomes(passed=13)
    shipped("transpose", *UNPADDED)
    result = project.run(*SQUARE)
    result.assert_outcomes(passed=1, failed=12)
    result.stdout.fnmatch_lines(
        [
            "over budget: bank_conflicts is 992, and must be at most 0",
            "  transpose.hip:24  992 bank conflicts   *= tile[[]r][[]c];",
        ]
    )


def test_a_gemm_that_spills_is_red(project, shipped):
    options = "-m", "smoke and fp32", "--kernel-set=tile=128x128x8", "-k", "m1-n1-k1"
    shipped("gemm")
    project.run(*options).assert_outcomes(passed=1)
    shipped("gemm", "__global__", "__attribute__((amdgpu_waves_per_eu(8, 8))) __global__")
    result = project.run(*options)
    result.assert_outcomes(failed=1)
    result.stdout.re_match_lines(
        [
            r"over budget: spills is \d+, and must be at most 0",
            r"  `gemm<float, 128, 128, 8>` has vgprs 64, .*spills [1-9]",
        ]
    )


@pytest.mark.parametrize(
    ("budget", "passed", "words"),
    [
        ("dict(instructions=100)", 1, "instructions is 5*, and must be at most 100"),
        ("dict(instructions=lambda steps: 5 * steps + 20, vgprs=None)", 2, "2 passed"),
        ("dict(occupancy=9)", 0, "occupancy is 8, and must be at least 9"),
        ("dict(vgprs=0), allow={'budget': 'for now'}", 2, "budget waived in 2 of 2 tests"),
        ("dict(vgpr=1)", 0, "did you mean `vgprs`?"),
        ("dict(coalescing=90)", 0, "a fraction from 0 to 1"),
        ("dict(spills=lambda: float('nan'))", 0, "must be a number"),
    ],
)
def test_budgets(project, tests, budget, passed, words):
    tests(SPEC % budget, "a_kernelspec.py")
    result = project.run("-m", "smoke")
    assert result.parseoutcomes().get("passed", 0) == passed
    assert (result.ret == 0) == (passed == 2)
    result.stdout.fnmatch_lines([f"*{words}*"])


@pytest.fixture
def saved(project, tests):
    tests("def test_a(gpu): chain(gpu, 100)\ndef test_b(gpu): gather(gpu)")
    assert project.run("--kernel-save=base.json").ret == 0
    return project.path / "base.json"


def test_a_baseline_saved_under_xdist_catches_the_lost_padding(project, shipped):
    selection = "-m", "smoke and kernel(dtype='fp16', tile='32x32')"
    shipped("transpose")
    project.spawn(*selection, "-n2", "--kernel-save=base.json").assert_outcomes(passed=13)
    result = project.run(*selection, "--kernel-compare=base.json")
    result.assert_outcomes(passed=13)
    result.stdout.fnmatch_lines(["kernels: 13 cases in the baseline *base.json"])
    shipped("transpose", *UNPADDED)
    result = project.spawn(*selection, "-n2", "--kernel-compare=base.json")
    result.assert_outcomes(passed=1, failed=12)
    result.stdout.fnmatch_lines(
        ["regression: bank_conflicts went from * to *", "  transpose.hip:24 *", "rerun: *compare=*"]
    )


def test_the_threshold_is_tight_and_one_sided(project, tests, saved):
    for steps, options, status in ((50, [], 0), (102, [], 1), (102, ["--kernel-threshold=5"], 0)):
        tests(f"def test_a(gpu): chain(gpu, {steps})")
        assert project.run("--kernel-compare=base.json", *options).ret == status


def test_saving_keeps_other_cases_and_archs_and_takes_no_failure(project, tests, saved):
    before = json.loads(saved.read_text())["setups"][0]["cases"]
    tests("def test_a(gpu): chain(gpu, 7); assert False\ndef test_c(gpu): chain(gpu)")
    project.run("--kernel-save=base.json", "--kernel-arch=gfx90a,gfx1030")
    cases = {setup["arch"]: setup["cases"] for setup in json.loads(saved.read_text())["setups"]}
    assert cases["gfx90a"] == before | {"test_it.py::test_c": cases["gfx90a"]["test_it.py::test_c"]}
    assert list(cases["gfx1030"]) == ["test_it.py::test_c"]


def test_another_arch_or_toolchain_says_so(project, saved, recent_hipcc):
    result = project.run("--kernel-compare=base.json", "--kernel-arch=gfx1030")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*is from another arch: gfx90a, not gfx1030*"])
    result = project.run("--kernel-compare=base.json", f"--kernel-hipcc={recent_hipcc}")
    result.stdout.fnmatch_lines(["kernels: the baseline is from another toolchain: *clang*, not *"])


def test_comparing_nothing_is_no_pass(project, tests, saved):
    tests("def test_other(gpu): chain(gpu)")
    result = project.run("--kernel-compare=base.json")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*0 cases in the baseline*1 not in it", "*nothing was compared*"])


def test_comparing_nothing_is_no_pass_in_a_shard_or_from_the_ini_file(project, tests, saved):
    tests("def test_new(gpu): chain(gpu)\ndef test_newer(gpu): chain(gpu)")
    assert project.run("--kernel-compare=base.json", "--kernel-shard=2/2").ret == 1
    assert project.run("-o", "kernel_compare=base.json").ret == 1
    assert project.run("-o", "kernel_compare=base.json", "--kernel-save=more.json").ret == 0


def test_a_shard_of_new_cases_passes_if_another_shard_is_compared(project, tests, saved):
    tests("def test_a(gpu): chain(gpu, 100)\ndef test_new(gpu): chain(gpu)")
    result = project.spawn("--kernel-compare=base.json", "--kernel-shard=2/2", "-n1")
    result.stdout.fnmatch_lines(["*0 cases in the baseline*1 not in it"])
    assert result.ret == 0


@pytest.mark.parametrize("option", ["--kernel-compare", "--kernel-save"])
def test_a_damaged_file_is_refused_and_left_alone(project, saved, option):
    text = saved.read_text()
    damages = {
        text[:-20]: "is damaged",
        "": "is damaged",
        "[1]": "is not a pytest-kernels baseline",
        text.replace('"version": 1', '"version": 2'): "has version 2",
        text.replace('"spills": 0', '"spills": NaN'): "`spills` of test_it.py::test_a is nan",
        text.replace('"cases"', '"case"'): "'cases' is missing",
    }
    if option == "--kernel-save":
        del damages[""]
    for damaged, words in damages.items():
        saved.write_text(damaged)
        result = project.run(f"{option}=base.json")
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert words in result.stderr.str()
        assert saved.read_text() == damaged


def test_a_baseline_with_a_bom_and_crlf(project, saved):
    saved.write_bytes(saved.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    project.run("--kernel-compare=base.json").assert_outcomes(passed=2)


def test_version_1_opens():
    stored = baseline.load(Path(__file__).with_name("baseline_v1.json"))
    setup = baseline.Setup("sm_90", "nvcc release 13.0, V13.0.88", "NVIDIA H100 80GB HBM3", 0)
    assert stored == {setup: {"a.py::b[n1]": {"vgprs": 10, "median_us": 5.5, "spread_us": 0.1}}}


def test_concurrent_saves_lose_nothing(tmp_path):
    path, setup = tmp_path / "base.json", baseline.Setup("gfx90a", "clang", "emulator", 0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: baseline.save(path, {setup: {str(n): {"vgprs": n}}}), range(40)))
    assert baseline.load(path) == {setup: {str(n): {"vgprs": n} for n in range(40)}}
    assert list(tmp_path.iterdir()) == [path]


@given(st.floats(100, 1e6), st.floats(0, 0.05))
def test_times_allow_for_noise_but_not_for_a_slowdown(median, noise):
    then = {"median_us": median, "spread_us": noise * median}
    assert not baseline.slowdown(then, {"median_us": median * (1.04 + 2 * noise), "spread_us": 0})
    assert baseline.slowdown(then, {"median_us": median * (1.07 + 3 * noise), "spread_us": 0})


def test_the_emulator_gives_no_times(project, saved):
    project.run("--kernel-time").stderr.fnmatch_lines(["*--kernel-time needs a GPU*"])
    assert "median_us" not in saved.read_text()


def test_a_baseline_of_this_device_comes_before_one_of_this_toolchain():
    now = baseline.Setup("gfx90a", "new", "emulator", 0)
    older, on_a_card = replace(now, toolchain="old"), replace(now, device="MI210")
    assert baseline.nearest({on_a_card: {"a": {}}, older: {"a": {}}}, now, "a") == older


def test_the_occupancy_that_the_first_release_saved_is_no_regression(project, tests):
    # 13 blocks of 5,000 bytes fit in 64 KiB, but only 12 once each is rounded up to 5,120.
    test = "def test_a(gpu): gpu.kernel('k.hip', 'k').launch(grid=1, block=%d, shared=5000)"
    project.write("k.hip", "__global__ void k() {}")
    tests(test % 128)
    assert project.run("--kernel-save=base.json").ret == 0
    saved = project.path / "base.json"
    assert '"occupancy": 6.0' in saved.read_text()
    saved.write_text(saved.read_text().replace('"occupancy": 6.0', '"occupancy": 6.5'))
    project.run("--kernel-compare=base.json").assert_outcomes(passed=1)
    tests(test % 64)
    result = project.run("--kernel-compare=base.json")
    result.stdout.fnmatch_lines(["regression: occupancy went from 6.5 to 3 *"])
