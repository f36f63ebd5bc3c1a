"""--kernel-build-only, then --kernel-no-build."""

import shutil
import sys
from pathlib import Path

import pytest

NO_BUILD = "--kernel-no-build", "--kernel-hipcc=no-such-hipcc"


def test_a_read_only_copy_serves_another_checkout(
    suite, plain, own_builddir, tmp_path, read_only, monkeypatch
):
    suite.write("pytest.ini", "[pytest]\nkernel_flags = -I include")
    suite.write("include/factor.h", "#define FACTOR 2")
    (suite.path / "k/factor.h").unlink()
    built = suite.run("-m", "smoke", "--kernel-build-only", "--kernel-arch=gfx90a,gfx1030")
    assert built.ret == 0
    assert built.parseoutcomes() == {"built": 18, "deselected": 3}
    built.stdout.fnmatch_lines(["kernels: 12 instances built, 0 reused, in *s"])

    checkout, copy = tmp_path / "other 'checkout' $é", tmp_path / "artefacts"
    shutil.copytree(suite.path, checkout, copy_function=shutil.copy)
    shutil.copytree(own_builddir, copy, copy_function=shutil.copy)
    for original in (own_builddir, suite.path / "k", suite.path / "include"):
        shutil.rmtree(original)
    prefix = read_only(checkout, copy)
    monkeypatch.chdir(checkout)
    options = "-m", "smoke", "--kernel-arch=gfx1030", f"--kernel-builddir={copy}", *NO_BUILD
    result = suite.pytester.run(*prefix, sys.executable, "-m", "pytest", "-n", "2", *options)
    result.assert_outcomes(passed=9)
    result.stdout.fnmatch_lines(["kernels: 0 instances built, 6 reused*"])


def test_building_runs_nothing_but_fails_on_a_compile_error(suite):
    suite.write("k/factor.h", "#define FACTOR 3")
    assert suite.run("-m", "smoke", "--kernel-build-only").ret == 0
    suite.run("-m", "smoke", *NO_BUILD).assert_outcomes(failed=8)
    suite.write("k/factor.h", "#define FACTOR nonsense")
    result = suite.run("-m", "smoke", "--kernel-build-only")
    result.assert_outcomes(failed=8)
    result.stdout.fnmatch_lines(["*undeclared identifier 'nonsense'*"])


def test_what_is_missing_or_stale_is_named(suite, own_builddir):
    def says(text, *args):
        result = suite.run("-x", *NO_BUILD, *args)
        assert result.ret != 0
        assert text in result.stdout.str() + result.stderr.str()

    says("is not a build directory")
    suite.run("-m", "smoke", "--kernel-build-only")
    suite.run("-m", "smoke", *NO_BUILD).assert_outcomes(passed=8)
    says("`scale<float, 128>` of scale.hip for gfx90a is missing", "-m", "extended")
    says("it was built only for gfx90a", "--kernel-arch=gfx908")
    says("built with other flags", "--kernel-flags=-O1")
    for name in ("factor.h", "scale.hip"):
        file = suite.path / "k" / name
        text = file.read_text()
        file.write_text(f"{text}\n// edited")
        says(f"is stale: {name}")
        file.write_text(text)
    for code_object in own_builddir.rglob("unit.co"):
        code_object.unlink()
    says("is damaged, or was only partly copied")
    (own_builddir / "v1").rename(own_builddir / "v2")
    says("has the format v2")


def test_an_xfail_does_not_excuse_a_missing_instance(suite):
    suite.run("-m", "smoke", "--kernel-build-only")
    suite.write(
        "k/test_expected.py",
        """
        import pytest

        @pytest.mark.xfail
        def test_it(gpu):
            gpu.kernel("scale.hip", "scale<float, 7>")
        """,
    )
    suite.run("k/test_expected.py", *NO_BUILD).assert_outcomes(failed=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--kernel-build-only", "--kernel-no-build"], "give only one"),
        (["--kernel-depfile=x.d"], "needs --kernel-build-only"),
        (["--kernel-build-only", "--kernel-backend=amd"], "name the architectures to build for"),
    ],
)
def test_options_that_conflict(suite, options, words):
    result = suite.run(*options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()


def test_the_amd_back_end_builds_with_no_gpu(suite):
    options = "--kernel-build-only", "--kernel-backend=amd", "--kernel-arch=gfx90a"
    assert suite.run("-m", "smoke", *options).ret == 0
    suite.run("-m", "smoke", *NO_BUILD).assert_outcomes(passed=8)


def test_a_directory_of_format_1_still_runs(project):
    shutil.copytree(Path(__file__).with_name("prebuilt_v1"), project.path, dirs_exist_ok=True)
    options = "-m", "smoke", "-okernel_files=spec.py", "--kernel-builddir=built", *NO_BUILD
    result = project.run(*options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["kernels: *.hip was not checked for subscripts*build it again"])


def test_a_new_directory_needs_neither_a_compiler_nor_llvmlite(suite):
    suite.write("conftest.py", "import sys\nsys.modules['llvmlite'] = None")
    assert suite.run("-m", "smoke", "--kernel-build-only").ret == 0
    suite.run("-m", "smoke", *NO_BUILD).assert_outcomes(passed=8)
