"""No option replaces a file that is not of the format it writes."""

import json
import os
import subprocess
import sys
import threading

import pytest

WRITERS = {
    "json": [],
    "html": [],
    "save": [],
    "trace": [],
    "depfile": ["--kernel-build-only"],
}
FOREIGN = {
    "k_kernelspec.py": "from pytest_kernels import *\n",
    "__init__.py": "",
    "package.json": '{"format": "commonjs"}',
    "list.json": "[1]",
    "torch.json": '{"traceEvents": [{"ph": "X", "name": "aten::mm"}]}',
    "index.html": "<!doctype html>\n<title>Kernel tests</title>",
    "Makefile": "all: a.o\n",
    "rules.mk": "/usr/bin/tool:\n\ttouch $@\n",
    "notes.txt": " \n",
}


@pytest.fixture(autouse=True)
def _one_test(tests):
    tests("def test(gpu): chain(gpu)")


def write(project, option, name, *more):
    return project.run(f"--kernel-{option}={name}", *WRITERS[option], *more)


def assert_refused(result, words):
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()
    assert "collected" not in result.stdout.str()


def test_a_forgotten_name_does_not_cost_the_spec(project):
    before = (project.path / "test_it.py").read_text()
    for option in ("json", "dump", "builddir"):
        result = project.run(f"--kernel-{option}", "test_it.py", "-n2")
        assert_refused(result, f"--kernel-{option}: {project.path / 'test_it.py'} is ")
    assert (project.path / "test_it.py").read_text() == before


@pytest.mark.parametrize("option", WRITERS)
def test_a_file_of_another_format_is_refused(project, option):
    for name, text in FOREIGN.items():
        (project.path / name).write_text(text)
        assert_refused(write(project, option, name), "so it is not overwritten")
        assert (project.path / name).read_text() == text
    (project.path / "link").symlink_to("Makefile")
    assert_refused(write(project, option, "link"), "so it is not overwritten")
    assert_refused(write(project, option, "."), "is a directory")
    (project.path / "loop").symlink_to("loop")
    assert_refused(write(project, option, "loop"), "symbolic links")


@pytest.mark.parametrize("option", WRITERS)
def test_only_the_same_option_replaces_its_output(project, option):
    target, link = project.path / "out put", project.path / "link"
    target.touch(0o600)
    link.symlink_to(target.name)
    for _ in range(2):
        before = target.stat().st_ino
        assert write(project, option, link).ret == pytest.ExitCode.OK
        assert target.stat().st_ino != before
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    written = target.read_bytes()
    for other in WRITERS.keys() - {option}:
        assert_refused(write(project, other, link), "so it is not overwritten")
    assert target.read_bytes() == written != b""


def test_a_reformatted_report_is_still_a_report(project, report):
    text = json.dumps(report(), sort_keys=True, indent=4).replace("\n", "\r\n")
    (project.path / "report.json").write_bytes(text.encode("utf-8-sig"))
    assert write(project, "json", "report.json").ret == pytest.ExitCode.OK


def test_the_default_trace_is_checked_only_if_it_is_written(project):
    project.write("kernels-trace.json", "mine")
    assert_refused(project.run("--kernel-tools=trace"), "is not a pytest-kernels trace")
    project.run("--kernel-tools=timer").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "other", ["--kernel-html", "--kernel-save", "--kernel-dump", "--junitxml", "--log-file"]
)
def test_two_outputs_cannot_share_a_new_file(project, other):
    (project.path / "here").symlink_to(".")
    assert_refused(write(project, "json", "out", f"{other}=here/out"), f"{other} both name")


def test_the_compared_baseline_is_written_only_by_save(project):
    write(project, "save", "base.json")
    saved = (project.path / "base.json").read_text()
    for option in ("--kernel-json", "--junitxml"):
        assert_refused(
            project.run("--kernel-compare=base.json", f"{option}=base.json"), "both name"
        )
    assert (project.path / "base.json").read_text() == saved
    write(project, "save", "base.json", "--kernel-compare=base.json").assert_outcomes(passed=1)


def test_a_file_that_appears_during_the_run_is_kept(project, tests):
    tests("def test(gpu): chain(gpu); open('out', 'w').write('mine')")
    for option in WRITERS:
        result = write(project, option, "out")
        assert result.ret == pytest.ExitCode.TESTS_FAILED
        result.stdout.fnmatch_lines(["*error: *out is *"])
        assert (project.path / "out").read_text() == "mine"
        (project.path / "out").unlink()


def test_a_depfile_that_cannot_be_written_fails_the_run(project):
    result = write(project, "depfile", "test_it.py/x.d")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["kernels: error: cannot write the depfile*"])


def test_a_dump_replaces_only_a_dump(project, tests):
    tests("def test(gpu): assert_close(gather(gpu).numpy(), np.zeros(64))")
    for _ in range(2):
        project.run("--kernel-dump=dumps").stdout.fnmatch_lines(["*dump: * holds *"])
    (dump,) = (project.path / "dumps").iterdir()
    dump.write_text("mine")
    project.run("--kernel-dump=dumps").stdout.fnmatch_lines(["*not a pytest-kernels dump*"])
    assert dump.read_text() == "mine"


def test_standard_output_is_appended_to(project):
    command = [sys.executable, "-m", "pytest", f"--kernel-builddir={project.builddir}"]
    streams = ["--kernel-json=/dev/stdout", "--kernel-save=/dev/stdout"]
    piped = subprocess.run([*command, *streams], capture_output=True, text=True, check=True).stdout
    log = project.write("log", "earlier\n")
    with log.open("a") as file:
        subprocess.run([*command, *streams], stdout=file, check=True)
    assert log.read_text().startswith("earlier\n")
    for text in (piped, log.read_text()):
        for words in ("session starts", "kernels-report", "kernels-baseline", "1 passed"):
            assert words in text
    with log.open("w") as file:
        refused = subprocess.run([*command, "--kernel-json=log"], stdout=file, stderr=file)
    assert refused.returncode == pytest.ExitCode.USAGE_ERROR
    assert "own output goes to" in log.read_text()


def test_a_named_pipe_and_dev_null(project):
    pipe, received = project.path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    result = write(project, "save", pipe, "--kernel-json=/dev/null", "--kernel-html=/dev/null")
    assert result.ret == pytest.ExitCode.OK
    reader.join()
    assert json.loads(received[0])["setups"][0]["cases"].keys() == {"test_it.py::test"}


@pytest.mark.parametrize("name", ["v1/routes.py", "v1/records/2024.csv", "v1"])
def test_a_v1_of_the_users_is_no_build_directory(project, command, name):
    project.write(f"api/{name}", "mine")
    before = set((project.path / "api").rglob("*"))
    assert_refused(project.run("--kernel-builddir=api"), "is not a build directory")
    pruned = command("cache", "prune", "--all", "--kernel-builddir=api")
    assert (pruned.ret, "is not a build directory" in pruned.stderr.str()) == (1, True)
    assert set((project.path / "api").rglob("*")) == before


def test_pruning_removes_only_what_a_build_wrote(project, command):
    project.run("--kernel-builddir=built", "test_it.py").assert_outcomes(passed=1)
    names = "records/a/b keys/a/b locks/a runs/2024-01.csv scratch/a/b trash/a/b".split()
    mine = [project.write(f"built/v1/{name}", "mine") for name in names]
    assert command("cache", "prune", "--all", "--kernel-builddir=built").ret == 0
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert os.listdir(project.path / "built/v1/records") == ["a"]  # noqa: PTH208
