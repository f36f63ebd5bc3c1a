"""Specs from end to end, and how their failures look."""

import shlex

import pytest

ADD = """
    add = Kernel(
        op=Op({{"x": In("n"), "y": Out("n")}}, lambda x: {reference}),
        source=SOURCE,
        entry="add",
        args=lambda x, y, n: (x, None, y, {count}),
        launch=Launch(grid=1, block=64),
        smoke=dict(dtype="fp32", n=10),
        {more}
    )
"""


def add(reference="x", count="n", more=""):
    return ADD.format(reference=reference, count=count, more=more)


def test_every_way_to_launch(write, project):
    write(
        add(),
        """
        padded = Kernel(
            op=Op({"x": In(2, 4, pad=3), "y": Out(4)}, lambda x: 2 * x[1] + 1),
            source=SOURCE,
            entry="gather",
            args=lambda x, y: ((1, (x[1], 1), 2, (1, 0), y),),
            launch=lambda y: Launch(grid=1, block=y.size),
            smoke=dict(dtype="fp32"),
        )
        weighed = Kernel(
            op=Op({"x": In(4), "target": In(4), "y": Out(4)}, lambda x, target: x * target),
            source=SOURCE,
            entry="weigh",
            args="x, y",
            launch=lambda target: Launch(1, 4, symbols={"weights": target}),
            smoke=dict(dtype="fp32"),
        )
        braces = Kernel(
            op=Op({"y": Out(1, dtype="int32")}, lambda n: n),
            source=SOURCE,
            entry="constant<Size{{{n}}}.value>",
            args="y",
            launch=Launch(1, 1),
            smoke=dict(n=[3, 4]),
        )

        def twice(gpu, x, work, y, n):
            kernel = gpu.kernel(SOURCE, "add")
            kernel.launch(x, x, work, n, grid=1, block=n)
            kernel.launch(work, work, y, n, grid=1, block=n)

        several = Kernel(
            op=Op({"x": In("n"), "work": Scratch("n"), "y": Out("n")}, lambda x: 4 * x),
            run=twice,
            smoke=dict(dtype="fp32", n=10),
        )
        """,
    )
    project.run().assert_outcomes(passed=5 * 3 + 6)


@pytest.mark.usefixtures("local_source")
def test_paths_start_at_the_spec(write, saxpy, project):
    project.write("my include/scale.h", "#define FILL 3\n")
    flags = '["-I", "../my include", "-include", "scale.h"]'
    write(saxpy(source='"../kernels.hip"', flags=flags), name="sub/a_kernelspec.py")
    project.run("-m", "smoke").assert_outcomes(passed=1)


def test_a_failure_shows_the_finding_and_a_rerun_that_repeats_it(write, project):
    write(add(reference="x + 1"), name="my specs/a_kernelspec.py")
    result = project.run("-m", "smoke", "--kernel-seed=3", "--kernel-set=n=20", "-rf")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["_* add[[]fp32-n20[]] _*", "mismatch in `y`*"], consecutive=True)
    result.stdout.fnmatch_lines(["FAILED *n20[]] - mismatch in `y`*"])
    result.stdout.no_fnmatch_line("*pytest_kernels/*")
    [rerun] = [line for line in result.outlines if line.startswith("rerun: pytest ")]
    [worst] = [line for line in result.outlines if "worst" in line][:1]
    assert worst in project.run(*shlex.split(rerun)[2:]).outlines


def test_a_failure_in_a_plain_test_shows_only_the_users_code(write, project):
    write(
        """
        def test_short(gpu):
            y = gpu.out(8, "fp32")
            gpu.kernel(SOURCE, "add").launch(np.ones(8, "f4"), None, y, 7, grid=1, block=8)
            y.numpy()

        def test_misspelt(gpu):
            gpu.out(8, "flaot")
        """,
        name="test_a.py",
    )
    result = project.run("-n", "1")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(
        [
            "> *y.numpy()",
            "E *unwritten-output in `y`: 1 of 8 elements*",
            "rerun: pytest test_a.py::test_short --kernel-arch=gfx90a",
            "E *did you mean `float`?",
        ]
    )
    result.stdout.no_fnmatch_line("*pytest_kernels/*")


@pytest.mark.parametrize(
    ("changes", "kind"),
    [({"count": "n - 1"}, "unwritten-output"), ({"reference": "-x"}, "mismatch")],
)
def test_allow_waives_one_kind_and_is_counted(write, project, changes, kind):
    write(add(**changes, more="allow={'race': 'other'},"))
    project.run("-m", "smoke").stdout.fnmatch_lines([f"{kind} in `y`*"])
    write(add(**changes, more=f"allow={{'{kind}': 'known'}},"), name="b_kernelspec.py")
    result = project.run("-m", "smoke", "b_kernelspec.py")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["kernels: 1 waiver", f"  {kind} waived in 1 of 1 test: known"])


def test_waived_elements_do_not_excuse_the_others(write, project):
    write(add(count="n - 1", reference="-x", more="allow={'unwritten-output': 'tail'},"))
    project.run("-m", "smoke").stdout.fnmatch_lines(["mismatch in `y`: 9 of 10*"])


def test_tolerance_replaces_the_bound(write, project):
    write(add(reference="x * 1.01", more="tolerance=Tolerance(rtol=0.02),"))
    write(add(reference="x * 1.01"), name="b_kernelspec.py")
    project.run("-m", "smoke").assert_outcomes(passed=1, failed=1)


def test_the_reference_gets_a_scalar_as_the_kernel_did(write, project):
    write(
        """
        widen = Kernel(
            op=Op({"y": Out(1, dtype="fp64")}, lambda value, same: value + (same != 0.1)),
            source=SOURCE,
            entry="widen",
            args="value, y",
            launch=Launch(1, 1),
            smoke=dict(value=[0.1, 1e-12], same=0.1),
        )
        """
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*= 0.0, expected 1e-12*"])


def test_a_misspelt_define_and_the_kind_of_a_finding_are_shown(write, project):
    write(add(more="defines={'FIL': 1},").replace("(x, None, y,", "(x, None, x,"))
    result = project.run("-m", "smoke")
    result.stdout.fnmatch_lines(["*input-modified*", "*the define `FIL`; did you mean `FILL`?"])


def test_a_wrong_signature_cites_args(write, saxpy, project):
    write(saxpy(args='"x, alpha, y, n"'))
    result = project.run("-m", "smoke")
    result.stdout.fnmatch_lines(["a_kernelspec.py:6: argument 1 *`float alpha`: got a buffer*"])


def test_a_compile_error_fails_only_its_instance(write, saxpy, project):
    write(
        saxpy(smoke='dict(dtype="fp32", block=[64], alpha=2.0, n=1)'), saxpy("bad", entry='"sxapy"')
    )
    result = project.run("-m", "smoke")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*sxapy*", "  in `bad`, a_kernelspec.py:10"])
    result.stdout.no_fnmatch_line("*pytest_kernels/*.py*")


def test_allow_waives_one_line(write, project):
    project.write(
        "racy.hip",
        """
        #include <hip/hip_runtime.h>
        __global__ void racy(int* y) {
          y[0] = blockIdx.x;
          y[1] = blockIdx.x;
        }
        """,
    )
    write(
        """
        @pytest.mark.parametrize("lines", [[3], [3, 4]])
        def test_racy(gpu, lines):
            allow = {f"race@racy.hip:{line}": "any block may win" for line in lines}
            kernel = gpu.kernel("racy.hip", "racy", allow=allow, flags="-fno-slp-vectorize")
            kernel.launch(gpu.out(2, "int32"), grid=2, block=1)
        """,
        name="test_a.py",
    )
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*racy.hip:4*", "  race@racy.hip:4 waived in 1 of 1 test: any*"])


def test_an_endless_loop_is_a_hang(write, project):
    project.write(
        "endless.hip",
        """
        #include <hip/hip_runtime.h>
        __global__ void endless(volatile unsigned* y) {
          for (;;) *y = *y + 1;
        }
        """,
    )
    write(
        """
        def test_endless(gpu):
            with pytest.raises(KernelFault) as caught:
                y = gpu.inout(np.zeros(1, np.uint32))
                gpu.kernel("endless.hip", "endless").launch(y, grid=1, block=1)
            assert caught.value.kind == "hang" and "endless.hip:3" in str(caught.value)
        """,
        name="test_a.py",
    )
    project.run().assert_outcomes(passed=1)
