"""The `Program` spec."""

import json
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

HEAD = "import pytest\nfrom pytest_kernels import Program\n"
GTEST = 'source="cases.hip", libraries=["gtest"], defines={"VALUE": 7}'
# Any attempt to build this one fails.
UNBUILDABLE = 'source="program.hip", flags="-nonsense"'


@pytest.fixture
def spec(sources):
    def write(*lines):
        sources.write("a_kernelspec.py", HEAD + "\n".join(lines))
        return sources

    return write


def verdicts(result):
    reports = result.reprec.getreports("pytest_runtest_logreport")
    final = (report for report in reports if report.when == "call" or not report.passed)
    return {report.nodeid.partition("::")[2]: report for report in final}


def test_each_googletest_case_has_its_own_verdict(spec, monkeypatch):
    monkeypatch.setenv("GTEST_FILTER", "Right.*")
    project = spec(f"g = Program({GTEST})")
    result = project.run("-k", "not Slow", "--junitxml=junit.xml")
    expected = {
        "Right.Launch": ("passed", ""),
        "Right.Skip": ("skipped", "needs eight devices"),
        "Right.DISABLED_Later": ("skipped", "disabled"),
        "Typed/0.Right": ("passed", ""),
        "Typed/1.Right": ("passed", ""),
        "Few/Sized.Even/0": ("passed", ""),
        "Few/Sized.Even/1": ("failed", "odd <size>"),
        "Wrong.Block": ("failed", "hipGetLastError()"),
        "Wrong.Finding": ("failed", "cases.hip:5"),
        "Wrong.Crash": ("failed", "ended by signal 6"),
        "Wrong.Exit": ("failed", "status 0 without a result"),
        "Wrong.AfterwardsExit": ("failed", "status 3 after"),
        "WrongSetUp.Case": ("failed", "no suite"),
    }
    reports = verdicts(result)
    assert reports.keys() == {f"g::{name}" for name in expected}
    for name, (outcome, words) in expected.items():
        report = reports[f"g::{name}"]
        assert (report.outcome, words in str(report.longrepr)) == (outcome, True), name
    assert "cases.hip:5" not in reports["g::Wrong.Finding"].capstderr
    result.stdout.fnmatch_lines(
        [
            "collected 14 items / 1 deselected / 13 selected",
            "rerun: pytest a_kernelspec.py::g::Wrong.Crash *",
        ]
    )
    entries = ElementTree.parse(project.path / "junit.xml").iter("testcase")
    assert {entry.get("name") for entry in entries} == expected.keys()


def test_selection_by_node_id_and_last_failure(spec):
    project = spec(f"g = Program({GTEST})", "t = Program(executable='/bin/false')")
    names = ("g::Wrong.Exit", "g::Right.Launch", "g::Right.Lunch", "t")
    result = project.run(*(f"a_kernelspec.py::{name}" for name in names))
    result.assert_outcomes(passed=1, failed=3)
    result.stdout.fnmatch_lines(["*no GoogleTest case `Right.Lunch`; did you mean `Right.Launch`?"])
    assert verdicts(project.run("--lf")).keys() == {"g::Wrong.Exit", "t[smoke]"}


def test_ids_with_axes(spec):
    project = spec(
        f"g = Program({GTEST}, args='--gtest_filter=Typed/{{n}}.*', smoke=dict(n=[0, 1]))",
        "broken = Program()",
    )

    def ids(*names):
        selection = (f"a_kernelspec.py::{name}" for name in names)
        items = project.items(f"--kernel-builddir={project.builddir}", *selection)
        return [item.nodeid.partition("::")[2] for item in items]

    first, second = "g::n0::Typed/0.Right", "g::n1::Typed/1.Right"
    assert ids("g") == ids("g[n0]", "g::n1") == ids(first, "g::n0", second) == [first, second]
    assert ids("broken::Suite.Name") == ["broken::Suite.Name"]


def test_workers_share_the_cases_and_a_hang_costs_one(spec, all_end):
    project = spec(f"g = Program({GTEST}, timeout=2, args='--gtest_filter=Slow.*:Typed*')")
    result = project.run("-n2")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["hang: `g` was still running after 2 s*"])
    assert all_end([int((project.path / "pid").read_text())])


def test_a_killed_pytest_leaves_no_program(spec, all_end):
    project = spec(f"g = Program({GTEST})")
    line = [sys.executable, "-m", "pytest", f"--kernel-builddir={project.builddir}", "-kSlow"]
    file = project.path / "pid"
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (file.exists() and file.read_text()):
            time.sleep(0.02)
        process.kill()
    assert all_end([int(file.read_text())])


def test_a_skip_in_the_global_environment(spec, monkeypatch):
    monkeypatch.setenv("SKIP_ALL", "1")
    spec(f"g = Program({GTEST})").run("-k", "Wrong.Crash").assert_outcomes(skipped=1)


def test_a_failed_build_or_listing_is_one_test(spec):
    result = spec(
        f"unbuilt = Program({UNBUILDABLE})",
        f"silent = Program({GTEST}, args=[0])",
        f"empty = Program({GTEST}, args='--gtest_filter=None')",
        "absent = Program(executable='build/absent')",
    ).run()
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(
        ["*-nonsense*", "*status 0 without listing*", "*has no GoogleTest case", "*does not exist"]
    )


def test_any_other_program_is_one_test_and_is_not_run_at_collection(spec):
    project = spec(
        "p = Program(source='program.hip', args='{mode} {n} {dtype}', smoke=[",
        "    dict(mode='exit', n=[0, 3], dtype='fp16'), dict(mode='overrun', n=0, dtype='fp16')])",
        "waived = Program(source='program.hip', args=['overrun'], allow={'out-of-bounds': 'why'})",
        "script = Program(executable='touch.sh', marks='scripts')",
    )
    project.write("touch.sh", "#!/bin/sh\necho ran >> runs").chmod(0o755)
    result = project.run()
    reports = verdicts(result)
    assert [
        report.outcome for report in reports.values()
    ] == "passed failed failed passed passed".split()
    assert reports["p[exit-n0-fp16]"].capstdout == "7\n<0>\n<fp16>\n"
    assert (project.path / "runs").read_text() == "ran\n"
    result.stdout.fnmatch_lines(
        ["`p` exited with status 3", "*program.hip:10*", "*out-of-bounds waived in 1 of 1*"]
    )


@pytest.mark.parametrize(
    ("keywords", "selection"),
    [
        ("extended={}", ["-m", "smoke"]),
        ("marks='slow'", ["-m", "not slow"]),
        ("smoke={}", ["-m", "quick"]),
        ("smoke={}", ["-k", "not unwanted"]),
        ("smoke={}", ["a_kernelspec.py::t"]),
        ("smoke={}", ["--deselect", "a_kernelspec.py::unwanted"]),
        ("smoke={}", ["--kernel-shard=1/2"]),
        ("archs='gfx11*'", []),
        ("marks=pytest.mark.skipif(True, reason='no')", []),
    ],
)
def test_an_unselected_program_is_not_built(spec, keywords, selection):
    project = spec(
        f"unwanted = Program(source='cases.hip', {keywords})",
        "t = Program(executable='/bin/true', marks='quick')",
    )
    hipcc = project.write("hipcc", f"#!/bin/sh\ntouch '{project.path}/called'")
    hipcc.chmod(0o755)
    result = project.run(f"--kernel-hipcc={hipcc}", *selection)
    assert (result.ret, result.parseoutcomes()["passed"]) == (0, 1)
    assert not (project.path / "called").exists()


def test_shards_divide_the_programs(spec):
    project = spec(
        f"g = Program({GTEST}, args='--gtest_filter=Typed*')",
        "t = Program(executable='/bin/true')",
    )
    shards = [[*verdicts(project.run(f"--kernel-shard={n}/2"))] for n in (1, 2)]
    assert sorted(shards) == [["g::Typed/0.Right", "g::Typed/1.Right"], ["t[smoke]"]]


def test_list_build_and_run_in_separate_steps(spec):
    project = spec("p = Program(source='alone.hip')")
    # No other test has this kernel, so none can have left its IR in the build directory.
    code = "__global__ void alone() {}\nint main() { alone<<<1, 1>>>(); }"
    project.write("alone.hip", f"#include <hip/hip_runtime.h>\n{code}")
    none = "--kernel-hipcc=/no/hipcc"
    listed = project.pytester.run(sys.executable, "-m", "pytest_kernels", "list", "--json", none)
    (case,) = json.loads(listed.stdout.str())["cases"]
    assert (case["nodeid"], case["instances"]) == ("a_kernelspec.py::p[smoke]", [0])
    listed = project.pytester.run(sys.executable, "-m", "pytest_kernels", "list", none)
    listed.stdout.fnmatch_lines(["  the program in alone.hip for *"])
    assert project.run("--kernel-build-only").parseoutcomes() == {"built": 1}
    project.run("--kernel-no-build", none).assert_outcomes(passed=1)


def test_launches_are_measured_and_shown_to_tools(spec):
    keywords = f"{GTEST}, args='--gtest_filter=Right.Launch'"
    project = spec(
        f"g = Program({keywords})", f"h = Program({keywords}, budget=dict(instructions=1))"
    )
    project.write(
        "conftest.py",
        """
        def pytest_kernel_allocate(buffer): print("allocate", buffer.nbytes)
        def pytest_kernel_launch_end(launch): print("launch", launch.name, launch.block)
        def pytest_kernel_copy(copy): print("copy", copy.nbytes, copy.to_device)
        def pytest_kernel_free(buffer): print("free", buffer.nbytes)
        """,
    )
    result = project.run("--kernel-json=r.json", "--kernel-save=base.json")
    right, over = verdicts(result).values()
    events = ["allocate 4", "launch set (1, 1, 1)", "copy 4 False", "free 4"]
    assert right.capstdout.splitlines()[:4] == events
    assert "over budget: instructions" in str(over.longrepr)
    measured = json.loads((project.path / "r.json").read_text())["cases"][0]["measurements"]
    assert (measured["kernels"][0]["entry"], measured["instructions"] > 1) == ("set", True)
    compared = project.run("--kernel-compare=base.json", "a_kernelspec.py::g")
    compared.stdout.fnmatch_lines(["kernels: 1 case in the baseline*"])


def test_collection_does_not_need_the_emulators_core():
    code = "import sys, pytest_kernels.plugin.collect.spec_files; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pytest_kernels.backends.programs" in modules
    assert "pytest_kernels.emulator.machine.native" not in modules


def test_bad_specs(spec):
    cases = {
        "'program.hip'": "`Program` takes keywords only",
        "": "needs `source=` to build, or `executable=`",
        "sorce='program.hip'": "did you mean `source`?",
        "source='progam.hip'": "did you mean `program.hip`?",
        "source=[]": "`source` must be a path or a list of paths",
        "source='program.hip', executable='a'": "give only one of",
        "executable='a', libraries=['gtest']": "`libraries` has no effect",
        "executable='a', args=[None]": "`args` contains None",
        "executable='a', args='{size}', smoke=dict(sise=1)": "did you mean `sise`?",
        "executable='a', smoke=dict(n=[])": "its axis `n` has no values",
        "executable='a', timeout=0": "a positive number of seconds",
        "executable='a', allow={'rase': 'why'}": "did you mean `race`?",
        "executable='a', archs='mi300'": "matches no architecture",
    }
    lines = (f"p{number} = Program({keywords})" for number, keywords in enumerate(cases))
    reports = verdicts(spec(*lines).run("-m", "smoke"))
    for report, words in zip(reports.values(), cases.values(), strict=True):
        assert words in str(report.longrepr)


@pytest.mark.parametrize(
    ("code", "libraries"),
    [
        ("int main() {}", ()),
        ("TEST_F(A, B) {}", ["gtest", "gtest_main"]),
        ("#include <gmock/gmock.h>\nTEST(A, B) {}\nint main() {}", ["gmock", "gtest"]),
    ],
)
def test_init_offers_a_program(project, code, libraries):
    from pytest_kernels.cli import main

    project.write("a b.cpp", code)
    assert main(["init", "a b.cpp"]) == 0
    names = {"__file__": "a_b_kernelspec.py"}
    exec((project.path / "a_b_kernelspec.py").read_text(), names)
    assert (names["whole_program"].source, names["whole_program"].libraries) == (
        "a b.cpp",
        libraries,
    )
