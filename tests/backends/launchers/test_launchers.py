import json
import shutil
from pathlib import Path

import pytest

from pytest_kernels.cxx.declarations import launchers
from pytest_kernels.cxx.find import source_with

HERE = Path(__file__).parent
# The kinds of finding that each wrong spec may have. A GPU sees only a bad read's effect.
WRONG = {
    "wrong_shared_size": {"out-of-bounds"},
    "wrong_block_size": {"bad-launch"},
    "wrong_width": {"uninitialized", "mismatch"},
    "wrong_grid": {"unwritten-output"},
    "wrong_fill": {"out-of-bounds"},
    "wrong_budget": {"budget"},
}


@pytest.fixture
def scenarios(project):
    shutil.copy(HERE / "launchers.hip", project.path)
    shutil.copy(HERE / "scenarios.py", project.path / "it_kernelspec.py")
    return project


def run_scenarios(project, *options):
    """Checks that exactly the wrong specs fail, and returns the result and the case `right`."""
    report = project.path / "report.json"
    result = project.run(
        "-m", "not unit", f"--kernel-json={report}", "--kernel-tools=timer", *options
    )
    cases = {
        case["spec"].partition("::")[2]: case for case in json.loads(report.read_text())["cases"]
    }
    failed = {name: case for name, case in cases.items() if case["findings"]}
    assert failed.keys() <= WRONG.keys()
    for name in WRONG.keys() & cases.keys():
        assert {finding["kind"] for finding in failed[name]["findings"]} <= WRONG[name]
    assert result.parseoutcomes()["failed"] == len(failed)
    assert [each["entry"] for each in cases["right"]["measurements"]["kernels"]] == [
        "row_sum<float>"
    ]
    result.stdout.re_match_lines([r" +\d+ +[\d.]+ +[\d.]+ +[\d.]+%  row_sum<float>"])
    return result, cases["right"]


def test_on_the_emulator(scenarios):
    dumps = scenarios.path / "dumps"
    options = "--kernel-timeout=0.5", "--kernel-measure", f"--kernel-dump={dumps}"
    result, right = run_scenarios(scenarios, *options)
    assert right["measurements"]["global_bytes"] == 3 * 3001 * 4
    result.stdout.fnmatch_lines(["*launchers.hip:* which is launched from *row_sum<T><<<*"])
    assert len(list(dumps.glob("*wrong_shared_size*"))) == 1


def test_on_a_gpu(scenarios, on_gpu):
    # A GPU need not notice a write past the end of LDS.
    selected = "-k", "not wrong_shared_size and not exit and not abort and not sleep"
    _, right = run_scenarios(
        scenarios, on_gpu, "--kernel-timeout=3", "--kernel-time", "--kernel-repeats=3", *selected
    )
    assert right["measurements"]["time"]["median_us"] > 0


def test_shrinking(scenarios):
    result = scenarios.run("-m", "smoke", "-k", "wrong_grid", "--kernel-shrink")
    result.stdout.fnmatch_lines(["*wrong_grid*rows2-cols1-*"])


def test_a_recent_hipcc_several_sources_and_two_phases(project, recent_hipcc):
    project.write(
        "launch.hip",
        """
        extern "C" int amount(void);
        static __global__ void fill(int* y, int value) { *y = value; }
        void launch(int* y) { fill<<<1, 1>>>(y, amount()); }
        """,
    )
    project.write("amount.c", "int amount(void) { return AMOUNT; }")
    project.write(
        "it_kernelspec.py",
        """
        from pytest_kernels import *
        it = Kernel(
            op=Op({"y": Out(1, dtype="int32")}, lambda: [7]), source=["amount.c", "launch.hip"],
            host="launch", args="y", defines={"AMOUNT": 7}, smoke={},
        )
        """,
    )
    arch = "--kernel-arch=gfx942", "-m", "smoke"
    assert project.run(*arch, "--kernel-build-only", f"--kernel-hipcc={recent_hipcc}").ret == 0
    project.run(*arch, "--kernel-no-build", "--kernel-hipcc=absent").assert_outcomes(passed=1)


def test_what_is_no_function_fails_alone(project):
    project.write(
        "k.hip",
        """
        struct Owner { ~Owner(); };
        __global__ void kernel(int* y) {}
        void takes_owner(Owner) {}
        void launch(int* y) {}
        """,
    )
    project.write(
        "a_kernelspec.py",
        """
        from pytest_kernels import *
        op = Op({"y": Out(1, dtype="int32")}, lambda: [1])
        a, b, c = (
            Kernel(op=op, source="k.hip", host=host, args="y", smoke={})
            for host in ("kernel", "takes_owner", "lunch_")
        )
        """,
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(
        [
            "*it is a kernel, not a host function; name it with `entry=` or `gpu.kernel`",
            "*a parameter has the type `Owner`: a test can pass only numbers*",
            "*undeclared identifier 'lunch_'; did you mean ?launch?*",
        ]
    )


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ('host="f", entry="k", args=""', "`host` replaces `entry`"),
        ('host="f", launch=Launch(1, 1), args=""', "`host` replaces `launch`"),
        ('host="f"', "`Kernel` needs `args=`"),
        ('host="f<{tile}>", args=""', "`host` names `tile`, which is not an axis"),
        ('host={"a": "f"}, args=""', "`host` must be a string"),
        ('host="f", run=lambda gpu: 0', "`host` is unused"),
        (
            'entry="k", launch=Launch(1, 1), args="stream"',
            "`args` names `stream`, which is unknown",
        ),
    ],
)
def test_a_bad_spec(project, keywords, words):
    project.write("k.hip", "")
    project.write(
        "a_kernelspec.py",
        f"""
        from pytest_kernels import *
        a = Kernel(op=ops.relu, source="k.hip", smoke=dict(dtype="fp32"), {keywords})
        """,
    )
    result = project.run()
    result.assert_outcomes(failed=1)
    assert words in result.stdout.str()


def test_the_source_that_defines_a_function_is_chosen(tmp_path):
    texts = [
        "// void go() {}",
        "void go(); void f() { if (go()) { } }",
        "void\nns::go() noexcept {",
    ]
    sources = [tmp_path / f"{number}.cpp" for number in range(3)]
    for source, text in zip(sources, texts, strict=True):
        source.write_text(text)
    assert source_with("ns::go<A<int>, 2>", sources) == sources[2]
    assert source_with("(void (*)())&go", sources[:2]) == sources[1]


def test_launchers_are_found_in_the_text():
    found = launchers((HERE / "launchers.hip").read_text())
    assert [each.name for each in found] == ["launch_row_sum", "add_on_host", "run_plan", "act"]
