"""Grouping, shrinking and dumping."""

import re
import shlex

import numpy as np
import pytest

OWN_OP = "Op(dict(a=In('m', 'k'), b=In('k', 'n'), c=Out('m', 'n')), lambda a, b: a @ b)"


@pytest.mark.parametrize("op", ["ops.gemm.using(inputs='integers')", OWN_OP])
def test_a_hundred_failures_with_one_cause(project, lossy_gemm, op):
    inputs = ", inputs='positive'" * ("ops" in op)
    lossy_gemm(
        f"dtype='fp32', tile=[4, 8], m=range(4, 9), n=range(5, 10), k=[9, 16, 19]{inputs}", op
    )
    result = project.spawn("-m", "smoke", "-n2", "--tb=no")
    result.assert_outcomes(passed=50, failed=100)
    result.stdout.fnmatch_lines(
        [
            "kernels: 100 failures with 1 cause",
            "  100 × mismatch in `c` of lossy_kernelspec.py::gemm",
            "      all with k not a multiple of the tile",
            "      such as lossy_kernelspec.py::gemm[[]*",
        ],
        consecutive=True,
    )


def test_causes_are_told_apart(project, lossy_gemm):
    lossy_gemm("dtype=['fp32', 'fp16'], tile=4, m=4, n=4, k=[4, 8]", OWN_OP)
    project.write(
        "test_plain.py",
        """
        import numpy as np, pytest

        @pytest.mark.smoke(n=[4, 3, 2], dtype=["fp32"])
        def test(gpu, n, dtype):
            x, c = np.ones(16, "f4"), gpu.out(n * n, dtype)
            gpu.kernel("gemm.hip", "gemm<float, 4>").launch(x, x, c, 4, 4, 4, grid=1, block=(4, 4))
        """,
    )
    source = (project.path / "gemm.hip").read_text()
    project.write(
        "gemm.hip", source.replace("  float sum", "  static_assert(sizeof(T) > 2); float sum")
    )
    project.run("-m", "smoke").stdout.fnmatch_lines(
        [
            "kernels: 4 failures with 2 causes",
            "  2 × gemm.hip:5:*error: static*",
            "      all with dtype=fp16",
            "*",
            "  2 × out-of-bounds at gemm.hip:8",
            "      such as test_plain.py*",
        ],
        consecutive=True,
    )


@pytest.mark.parametrize(
    ("axes", "op", "more", "smallest"),
    [
        ("m=70, n=33, k=100", OWN_OP, "", "m=1, n=1, k=9"),
        ("m=70, n=33, k=100", OWN_OP, "where=lambda m, k: m > 10 and k % 2 == 0", "m=11, n=1, k=*"),
        ("", "ops.gemm", "", "m=1, n=1, k=9"),
    ],
)
def test_shrinking_gives_a_case_that_fails_when_rerun(
    project, lossy_gemm, axes, op, more, smallest
):
    lossy_gemm(f"dtype='fp32', tile=8, {axes}", op, more)
    result = project.run("-m", "smoke", "-k", "m70 or positive", "--kernel-shrink")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"shrunk to {smallest}:", "  mismatch in `c`: *"])
    worst = re.findall(r"worst .*", result.stdout.str())[1]
    again = project.run(*shlex.split(re.search(r"run it: pytest (.*)", result.stdout.str())[1]))
    again.assert_outcomes(failed=1)
    assert worst in again.stdout.str()


def test_a_case_that_is_smallest_already(project, lossy_gemm):
    lossy_gemm("dtype='fp32', tile=8, m=1, n=1, k=9", OWN_OP)
    project.run("-m", "smoke", "--kernel-shrink").stdout.fnmatch_lines(
        ["shrink: found no smaller*"]
    )


def test_a_dump_holds_what_reproduces_the_failure(project, lossy_gemm):
    lossy_gemm("dtype='bf16', tile=8, m=3, n=5, k=[8, 12]", OWN_OP)
    result = project.spawn("-m", "smoke", "-n2", "--kernel-dump=my dumps", "--kernel-shrink")
    (file,) = (project.path / "my dumps").iterdir()
    result.stdout.fnmatch_lines([f"dump: {file} holds input_a, input_b, output_c, reference_c"])
    with np.load(file) as saved:
        a, b = saved["input_a"].astype(float), saved["input_b"].astype(float)
        np.testing.assert_allclose(saved["reference_c"], a @ b)
        np.testing.assert_allclose(saved["output_c"], a[:, :8] @ b[:8], rtol=2**-8)


def test_a_dump_of_a_plain_test_that_met_a_finding(project, lossy_gemm):
    lossy_gemm("")
    project.write(
        "test_plain.py",
        """
        import numpy as np, pytest

        @pytest.mark.parametrize("name", ["../../" + "é" * 300])
        def test(gpu, name):
            x, c = np.ones(4, "f4"), gpu.inout(np.full(3, 7, "f4"))
            gpu.kernel("gemm.hip", "gemm<float, 4>").launch(x, x, c, 2, 2, 2, grid=1, block=(4, 4))
        """,
    )
    project.run("test_plain.py", "--kernel-dump=out").assert_outcomes(failed=1)
    (file,) = (project.path / "out").iterdir()
    with np.load(file) as saved:
        assert saved["input_c"].tolist() == [7, 7, 7]
        assert set(saved) == {"input_b", "input_c", "output_c"}
