"""Coverage as users ask for it: reports, limits, several runs, and host code."""

import json
from xml.etree import ElementTree

import pytest
from support.assembly import Assembly

from pytest_kernels import cli
from pytest_kernels.backends import select
from pytest_kernels.device.archs import emulated_target

SCALE = """\
#include "my lib/<b>.h"
template <int Factor> __global__ void scale(const float* x, float* y, int n) {
  int first = threadIdx.x * 4;
  if (first + 4 <= n) {
    for (int i = first; i < first + 4; ++i) y[i] = times<Factor>(x[i]);
  } else {
    for (int i = first; i < n; ++i)
      y[i] = 5 * x[i];
  }
}
"""
HEADER = """\
template <int Factor> __device__ float times(float v) {  // </td><script>é
  if constexpr (Factor == 2)
    return v + v;
  else
    return v * Factor;
}
"""
SPEC = """
from pytest_kernels import In, Kernel, Launch, Op, Out
scale = Kernel(
    op=Op({"x": In("n"), "y": Out("n")}, lambda x, factor: factor * x),
    source="scale.hip", entry="scale<{factor}>", args="x, y, n", launch=Launch(1, 64),
    smoke=dict(dtype="fp32", factor=[2, 3], n=256), extended=dict(n=255),
)
"""


@pytest.fixture
def scale(project):
    (project.path / "my lib").mkdir()
    for name, text in {"scale.hip": SCALE, "my lib/<b>.h": HEADER}.items():
        (project.path / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    project.write("scale_kernelspec.py", SPEC)
    return project


def test_reports_and_limits(scale, tracefile):
    assert "coverage" not in scale.run("-m", "smoke").stdout.str()
    reports = ["term-missing:skip-covered", "lcov:out/cov.lcov", "xml", "html:pages"]
    reports = [f"--kernel-cov-report={report}" for report in reports]
    result = scale.run("-m", "smoke", "--kernel-cov", *reports, "--kernel-cov-fail-under=80")
    assert result.ret == 0
    result.stdout.re_match_lines(
        [
            r"Name +Lines +Miss +Branches +BrMiss +BrCover +Cover +Missing",
            r"scale.hip +6 +2 +6 +3 +50% +67% +4->false, 7-8$",
            r"TOTAL +10 +2 +8 +3 +62% +80%$",
            r"1 file skipped",
            r"kernels: required coverage of 80% reached: 80% of lines \(8 of 10\)",
        ]
    )
    lines = {2: True, 3: True, 4: True, 5: True, 7: False, 8: False}
    assert tracefile("out/cov.lcov").lines["scale.hip"] == lines
    xml = ElementTree.parse(scale.path / "kernel-coverage.xml").getroot()
    assert (xml.get("line-rate"), xml.get("branches-covered")) == ("0.8", "5")
    found = xml.findall(".//class[@filename='scale.hip']/lines/line")
    assert {int(line.get("number")): line.get("hits") == "1" for line in found} == lines
    assert found[2].get("condition-coverage") == "50% (1/2)"
    pages = "".join(page.read_text() for page in (scale.path / "pages").iterdir())
    assert "&lt;/td&gt;&lt;script&gt;é" in pages
    assert "<b>" not in pages
    assert '<tr id="L8" class="missed">' in pages

    for stricter in (["=80.1"], ["=80", "--kernel-cov-branch"], ["=80", "--kernel-cov-omit=my*"]):
        limit = f"--kernel-cov-fail-under{stricter[0]}"
        result = scale.run("-m", "smoke", limit, *stricter[1:], "--kernel-cov-report=")
        assert (result.parseoutcomes()["passed"], result.ret) == (2, 1)
        result.stdout.fnmatch_lines(["kernels: error: required coverage of 80* not reached: *"])
        result.stdout.no_fnmatch_line("TOTAL*")
    assert scale.run("-m", "smoke", "--kernel-cov-fail-under=99", "--kernel-no-cov").ret == 0

    # The tail is wrong. Its tests fail as they do without coverage, and still count.
    result = scale.run("-m", "extended", "--kernel-cov", "--kernel-cov-append", "--kernel-no-build")
    result.stdout.re_match_lines([r".*mismatch in `y`", r"TOTAL +10 +0 +8 +0 +100% +100%$"])
    assert result.parseoutcomes()["failed"] == 2


def test_workers_and_shards_merge(scale, capsys):
    whole = r"my lib/<b>.h +4 +0 +2 +0 +100% +100%$"
    result = scale.run("-m", "smoke", "--kernel-cov", "-n", "2")
    result.stdout.re_match_lines([whole])
    for shard in (1, 2):
        result = scale.run("-m", "smoke", "--kernel-cov", f"--kernel-shard={shard}/2")
        result.stdout.re_match_lines([r"my lib/<b>.h +4 +1 +2 +1 +50% +75%$"])
    files = [".kernel-coverage.1-of-2", ".kernel-coverage.2-of-2"]
    capsys.readouterr()
    assert cli.main(["coverage", *files, "--file", "sum", "--fail-under", "81"]) == 1
    pytest.LineMatcher(capsys.readouterr().out.splitlines()).re_match_lines([whole])
    assert (scale.path / "sum").read_bytes() == (scale.path / ".kernel-coverage").read_bytes()

    other = json.loads((scale.path / "sum").read_text())
    other["files"]["scale.hip"]["digest"] = "other"
    for text, problem in {
        json.dumps(other): "measured another text of scale.hip",
        json.dumps({**other, "version": 2}): "has version 2 of the format",
        "[]": "is not a file of kernel coverage",
    }.items():
        (scale.path / "other").write_text(text)
        assert cli.main(["coverage", "sum", "other"]) == 1
        assert problem in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--kernel-cov-report=lvoc"], "there is no report `lvoc`"),
        (["--kernel-cov-report=term:all"], "takes only `:skip-covered`"),
        (["--kernel-cov-fail-under=101"], "not a percentage from 0 to 100"),
        (["--kernel-cov-report=xml:scale.hip"], "scale.hip is not a pytest-kernels XML report"),
        (["--kernel-cov-report=html:scale.hip"], "is a file; name a directory"),
        (["--kernel-cov", "--kernel-cov-file=scale.hip"], "so it is not overwritten"),
        (["--kernel-cov-report=lcov:a", "--kernel-json=a"], "both name"),
        (["--kernel-cov", "--kernel-backend=amd"], "needs the emulator, but the back end is a GPU"),
    ],
)
def test_bad_options_stop_the_run(scale, monkeypatch, options, problem):
    on_gpu = select.Choice("amd", (emulated_target("gfx90a"),))
    monkeypatch.setattr(select, "choose", lambda *_: on_gpu)
    result = scale.run(*options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert problem in result.stderr.str()


HOST_CODE = """\
#include <hip/hip_runtime.h>
static __global__ void fill(int* y, int n) {  // ran
  if (threadIdx.x < n)                        // ran
    y[threadIdx.x] = 1;                       // ran
  if (n > 8)                                  // ran never:true
    y[0] = 2;                                 // missed
}
void launch(int* y, int n) { fill<<<1, 64>>>(y, n); }  // none
int main() {
  int* y;
  if (hipMalloc(&y, 32) != hipSuccess) return 1;  // none
  launch(y, 8);
  return hipDeviceSynchronize();
}
"""


def test_a_launcher(project, tracefile):
    source = project.write("fill.hip", HOST_CODE)
    project.write(
        "test_fill.py",
        """
        def test_fill(gpu):
            y = gpu.out(8, "int32")
            gpu.function("fill.hip", "launch")(y, 8)
            assert y.numpy().tolist() == [1] * 8
        """,
    )
    project.run("--kernel-cov-report=lcov:cov.lcov").assert_outcomes(passed=1)
    assert tracefile().disagreements(source) == []


def test_a_cuda_program_and_one_built_elsewhere(project, tracefile, capfd):
    source = project.write("fill.cu", HOST_CODE.replace("hip/", "").replace("hip", "cuda"))
    project.write(
        "fill_kernelspec.py",
        "from pytest_kernels import Program\nfill = Program(source='fill.cu', smoke={})",
    )
    project.run("-m", "smoke", "--kernel-cov-report=lcov:cov.lcov").assert_outcomes(passed=1)
    assert tracefile().disagreements(source) == []

    run = ["run", "--builddir", str(project.builddir), "--cov-fail-under"]
    assert cli.main([*run, "81", "--cov-report", "lcov:run.lcov", "fill.cu"]) == 1
    assert "not reached: 80% of lines (4 of 5)" in capfd.readouterr().err
    assert tracefile("run.lcov").disagreements(source) == []

    records = project.builddir.glob("v1/records/*/probes.json")
    built = next(each for each in records if "fill.cu" in each.read_text()).with_name("program")
    assert cli.main([*run, "1", str(built)]) == 1
    assert "is not measured: pytest-kernels did not build it" in capfd.readouterr().err


def test_assembly(project, tracefile):
    body = """
        s_cmp_eq_u32 s16, 0  // ran
        s_cbranch_scc1 done  // ran
        v_mov_b32 v1, 1  // missed
        v_mov_b32 v2, 1  ; LCOV_EXCL_LINE // none
        done:  // none
        NOTHING  // ran
    """
    preamble = ".macro NOTHING\n  s_nop 0  // ran\n.endm"
    source = project.write("k.s", Assembly({"k": body}, preamble=preamble).text("gfx90a"))
    launch = "gpu.kernel('k.s', 'k').launch(None, None, None, None, 0, 0, grid=1, block=64)"
    project.write("test_k.py", f"def test_k(gpu): {launch}")
    project.run("--kernel-cov-report=lcov:cov.lcov").assert_outcomes(passed=1)
    assert tracefile().disagreements(source) == []
