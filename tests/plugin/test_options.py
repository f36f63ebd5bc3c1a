"""The options, and the plugin's manners in projects that do not use it."""

import pytest


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--kernel-backend=emulater", "did you mean `emulator`?"),
        ("--kernel-backend=nvidia", "nvidia back end is not available*"),
        ("--kernel-arch=gfx90a,gfx90b", "unknown architecture `gfx90b`*"),
        ("--kernel-seed=x", "--kernel-seed: `x` is not an integer"),
        ("--kernel-timeout=0", "not a positive number of seconds"),
        ("--kernel-timeout=nan", "not a positive number of seconds"),
        ("--kernel-threads=0", "--kernel-threads: `0` is neither `auto` nor a number of *"),
        ("--kernel-threads=257", "a number of threads from 1 to 256"),
        ("--kernel-threads=1.5", "a number of threads from 1 to 256"),
        ("--kernel-flags='-O2", "--kernel-flags: No closing quotation"),
        ("--kernel-set=block", "`block` is not an axis with values, such as*"),
        ("--kernel-set=dtype=flaot", "did you mean `float`?"),
        ("--kernel-set=blok=1", "no spec has the axis `blok`; did you mean `block`?"),
    ],
)
def test_bad_option(write, saxpy, project, option, message):
    write(saxpy())
    result = project.run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    [line] = filter(None, result.stderr.lines)
    pytest.LineMatcher([line]).fnmatch_lines([f"ERROR: *{message}"])


def test_an_empty_builddir_is_the_default(project):
    from pytest_kernels.plugin.options import SETTINGS

    assert project.pytester.parseconfigure("--kernel-builddir=").stash[SETTINGS].builddir is None


def test_set_replaces_values(write, saxpy, project):
    smoke = 'dict(dtype="fp32", block=64, alpha=2.0, n=1, tile=(8, 8))'
    write(saxpy(smoke=smoke, extended="dict(dtype=['bf16', 'fp64'])"))
    sets = ["dtype=FP16, Float", "tile=16x16x16", "alpha=3"]
    items = project.items("-m", "not unit", *(f"--kernel-set={each}" for each in sets))
    assert [item.name for item in items] == [
        "saxpy[fp16-block64-alpha3.0-n1-16x16x16]",
        "saxpy[fp32-block64-alpha3.0-n1-16x16x16]",
    ]
    assert items[0].case.axes["tile"] == (16, 16, 16)


def test_ini_keys_yield_to_the_command_line(write, saxpy, project):
    write(saxpy(flags='["-O1"]'))
    project.write(
        "pytest.ini",
        """
        [pytest]
        kernel_backend = emulator
        kernel_arch = gfx1030
        kernel_flags = -I include -DA
        kernel_set = n=7 block=32 absent=1
        kernel_seed = 5
        kernel_timeout = 2.5
        """,
    )
    [item] = project.items("-m", "smoke", "--kernel-set=n=9", "--kernel-flags=-DB -Isub")
    request = item.runner.requests(item.case)["kernel"]
    assert item.name == "saxpy[fp32-block32-alpha2.0-n9]"
    assert request.arch == "gfx1030"
    include, sub = project.path / "include", project.path / "sub"
    assert request.flags == ("-O1", "-I", str(include), "-DA", "-DB", f"-I{sub}")


def test_inputs_follow_the_id_and_the_seed_but_not_the_rootdir(write, saxpy, project):
    write(saxpy(), name="sub/a_kernelspec.py")

    def inputs(*args):
        [item] = project.items("-m", "smoke", *args)
        return item.runner.problem(item.case).tensors["x"].values.tolist()

    assert inputs() == inputs("--rootdir=sub", "sub")
    assert inputs() != inputs("--kernel-seed=1")
    assert inputs("--kernel-seed=1") == inputs("-o", "kernel_seed=1")
    assert inputs() != inputs("--kernel-set=block=32")


def test_a_missing_compiler_fails_cases_but_not_unit_tests(write, saxpy, project):
    write(saxpy())
    result = project.run("--kernel-hipcc=/absent/hipcc")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["no HIP compiler: `/absent/hipcc`*"])


def test_a_project_without_kernels_is_left_alone(project):
    project.write(
        "test_other.py",
        """
        import sys, pytest

        @pytest.fixture
        def gpu(): return "mine"

        @pytest.mark.smoke(owner=["a", "b"])
        @pytest.mark.extended
        def test_own(gpu, request):
            assert gpu == "mine"
            assert [mark.name for mark in request.node.iter_markers()] == ["extended", "smoke"]
            assert not {"numpy", "llvmlite", "pytest_kernels.plugin.session.run"} & {*sys.modules}
        """,
    )
    result = project.spawn("--kernel-arch=gfx90a,gfx1030")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("kernels:*")


def test_a_users_objects_stay_collectable(project):
    project.write("conftest.py", "class Node: pass\nheld = [Node()]\nheld[0].me = held[0]")
    project.write(
        "a_kernelspec.py",
        """
        import gc, weakref, conftest

        def test_a_cycle_that_is_older_than_the_plugins_imports():
            node = weakref.ref(conftest.held.pop())
            gc.collect()
            assert node() is None
        """,
    )
    project.spawn().assert_outcomes(passed=1)


@pytest.mark.parametrize("plugin", ["cacheprovider", "xdist", "terminal"])
def test_without_another_plugin(write, saxpy, project, plugin, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.path / "cache"))
    write(saxpy())
    assert project.pytester.runpytest("-p", f"no:{plugin}", "-m", "smoke").ret == 0
    default = "cache/pytest-kernels" if plugin == "cacheprovider" else ".pytest_cache/d/kernels"
    assert any((project.path / default).iterdir())


def test_workers_share_header_and_summary(write, saxpy, project):
    smoke = 'dict(dtype=["fp32", "fp16"], block=64, alpha=2.0, n=range(1, 5))'
    write(saxpy(smoke=smoke, allow='{"race": "benign"}'))
    args = ("-m", "smoke", "-n", "2", f"--kernel-builddir={project.path / 'cold'}")
    setup = "kernels: emulator as gfx90a, compiler *hipcc"
    for counts in ("2 instances built, 0 reused", "0 instances built, 2 reused"):
        result = project.run(*args)
        result.assert_outcomes(passed=8)
        result.stdout.fnmatch_lines(
            [
                setup,
                "*100%*",
                setup,
                f"kernels: {counts}, in *s",
                "*race waived in 0 of 8 tests: benign",
            ]
        )
