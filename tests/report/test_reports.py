"""--kernel-json, and JUnit's properties."""

from xml.etree import ElementTree

import pytest

SPEC = """
chained = Kernel(
    op=Op(dict(y=Out(64)), lambda steps: 2 + (np.arange(64) - 2) * 0.5**min(steps, 3)),
    source=SOURCE, entry="chain", args=lambda y, steps: (y, steps, 64),
    launch=Launch(grid=1, block=64), smoke=dict(dtype="fp32", steps=[3, 4]),
)

@pytest.mark.smoke
class Test:
    def test_overrun(self, gpu):
        gpu.kernel(SOURCE, "chain").launch(gpu.out(63, "fp32"), 1, 1, grid=1, block=64)

    def test_near(self, gpu):
        assert_close(gather(gpu).numpy(), np.full(64, 1.25), atol=0.5)

    @pytest.mark.skip(reason="later")
    def test_skipped(self, gpu): ...

    @pytest.mark.xfail(reason="known")
    def test_expected(self, gpu):
        gpu.kernel(SOURCE, "no_such_kernel")

    def test_no_kernel(self): ...
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_every_case_with_its_facts(project, tests, report, workers):
    tests(SPEC, "a_kernelspec.py")
    document = report("-m", "smoke", workers, "--junitxml=junit.xml", run=project.spawn)
    assert (document["format"], document["version"]) == ("pytest-kernels-report", 1)
    right, wrong, overrun, near, skipped, expected = cases = document["cases"]
    assert [
        case["verdict"] for case in cases
    ] == "passed failed failed passed skipped xfailed".split()
    assert (right["spec"], right["tier"]) == ("a_kernelspec.py::chained", "smoke")
    assert right["axes"] == {"dtype": "fp32", "steps": 3}
    environment = document["environments"][right["environment"]]
    assert (environment["arch"], environment["device"]) == ("gfx90a", "emulator")
    assert "clang version" in environment["toolchain"]
    assert "Linux" in environment["os"]
    assert right["measurements"]["global_bytes"] == 256
    assert "time" not in right["measurements"]

    assert (right["outputs"][0]["max_error"], near["outputs"][0]["error_over_bound"]) == (0, 0.5)
    (output,) = wrong["outputs"]
    assert (output["wrong"], output["max_error"]) == (63, 61 / 16)
    assert output["error_over_bound"] > 1
    assert wrong["findings"][0]["kind"] == "mismatch"
    (finding,) = overrun["findings"]
    assert finding["kind"] == "out-of-bounds"
    assert finding["lines"][0]["text"] == "  y[threadIdx.x] = value;"
    assert "instructions" not in overrun["measurements"]
    assert (skipped["reason"], expected["findings"][0]["kind"]) == ("later", "BuildError")

    junit = ElementTree.parse(project.path / "junit.xml")
    properties = junit.iterfind(".//testcase[@name='chained[fp32-steps4]']//property")
    facts = {each.get("name"): each.get("value") for each in properties}
    assert facts["kernel.axes.steps"] == "4"
    assert facts["kernel.findings.0.kind"] == "mismatch"
    assert facts["kernel.outputs.0.wrong"] == "63"
    assert facts["kernel.measurements.vgprs"] == str(wrong["measurements"]["vgprs"])
    assert facts["kernel.environment.toolchain"] == environment["toolchain"]


def test_a_key(project, report, request):
    spec = request.config.rootpath / "kernels/gemm/mfma_gemm_kernelspec.py"
    (case,) = report(str(spec), "-m", "smoke", "--kernel-build-only", "--kernel-shard=1/99")[
        "cases"
    ][:1]
    assert case["verdict"] == "built"
    assert case["key"]["identifier"] in case["nodeid"]
    assert case["key"]["gfx_arch"] == "gfx90a"


def test_a_crashed_worker_is_a_failed_case(project, tests, report):
    tests("def test(gpu): import os; os._exit(1)")
    (case,) = report("-n1", run=project.spawn)["cases"]
    assert (case["verdict"], case["findings"][0]["kind"]) == ("failed", "crash")


def test_a_report_that_cannot_be_written_fails_the_run(project, tests):
    tests("def test(gpu): chain(gpu)")
    result = project.run("--kernel-json=test_it.py/report.json")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["kernels: error: cannot write the report*"])


def test_a_pass_on_one_worker_hides_no_failure_on_another(project, tests, report):
    tests("def test(gpu, worker_id): assert worker_id == 'gw1'")
    cases = report("-n2", "--dist=each", run=project.spawn)["cases"]
    assert sorted(case["verdict"] for case in cases) == ["failed", "passed"]


def test_an_array_that_is_reused_after_its_comparison(tests, report):
    tests("""
        def test(gpu):
            values = np.ones(9)
            assert_close(values, np.ones(9))
            values += 1
    """)
    assert report()["cases"][0]["outputs"][0]["wrong"] == 0


def test_a_test_that_skips_itself_is_not_built(tests, report):
    tests("def test_a(gpu): pytest.skip('later')\ndef test_b(gpu): chain(gpu)")
    cases = report("--kernel-build-only")["cases"]
    assert [case["verdict"] for case in cases] == ["skipped", "built"]


def test_long_axis_values_are_given_in_full(project, tests, report):
    name, shape = "cutlass::gemm::Shape<128, 128, 32> with a bias", tuple(range(100, 112))
    tests(f"""
        @pytest.mark.smoke(name=[{name!r}, "a b"], shape=[{shape}])
        def test(gpu, name, shape): chain(gpu)
    """)
    long, short = report("--kernel-save=base.json")["cases"]
    whole = "x".join(map(str, shape))
    assert (long["axes"], short["axes"]["name"]) == ({"name": name, "shape": whole}, "a_b")
    # Baselines find a case by its id, so that must stay as version 1 wrote it.
    case_id = "cutlass_gemm_Shape_128_1.3f0d089-100x101x102x103x104x105x.511f8a8"
    assert long["nodeid"] == f"test_it.py::test[{case_id}]"
    selected = report("-m", f"kernel(name='{name}')", f"--kernel-set=shape={whole}")["cases"]
    assert [case["nodeid"] for case in selected] == [long["nodeid"]]
