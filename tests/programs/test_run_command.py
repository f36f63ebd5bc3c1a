"""`pytest-kernels run`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("program.hip")
# It is not the default, so each run of the executable must find out what it was built for.
ARCH = "--arch=gfx1030"
PLACE = "program.hip:10"


@pytest.fixture(scope="module")
def command(shared_builddir):
    return [sys.executable, "-m", "pytest_kernels", "run", "--builddir", str(shared_builddir)]


@pytest.fixture
def run(command, tmp_path):
    def run(*args, **options):
        options = dict(cwd=tmp_path, capture_output=True, text=True, timeout=300) | options
        return subprocess.run([*command, *map(str, args)], **options)

    return run


@pytest.fixture(scope="module")
def executable(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    shutil.copy(SOURCE, folder)
    built = subprocess.check_output([*command, ARCH, SOURCE.name, "path"], cwd=folder, text=True)
    return shutil.copy(built.strip(), folder / "program")


def test_a_source_gets_its_arguments_and_gives_its_status(run, tmp_path):
    shutil.copy(SOURCE, tmp_path)
    done = run(ARCH, "program.hip", "exit", 3, "--json", "--", "-h", "a b")
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout.splitlines() == ["7", "<3>", "<--json>", "<-->", "<-h>", "<a b>"]


def test_a_call_that_ends_its_function_is_cited(run, executable):
    done = run(executable, "overfill")
    assert done.returncode == 99
    assert "write  program.hip:15 " in done.stderr


def test_a_finding_is_printed_once_and_reported(run, executable, tmp_path):
    done = run("--json", "out/report.json", executable, "overrun")
    assert (done.returncode, done.stdout) == (99, "")
    assert "out-of-bounds" in done.stderr
    assert done.stderr.count(PLACE) == 1
    report = json.loads((tmp_path / "out/report.json").read_text())
    (finding,) = report["findings"]
    assert (report["status"], finding["kind"]) == (99, "out-of-bounds")
    assert finding["message"] in done.stderr


@pytest.mark.parametrize(
    ("waiver", "status"), [("out-of-bounds", 0), (f"out-of-bounds@{PLACE}", 0), ("race", 99)]
)
def test_a_waiver(run, executable, waiver, status):
    assert run("--allow", waiver, executable, "overrun").returncode == status


def test_a_finding_that_a_parent_hides(run, executable, tmp_path):
    done = run(
        "sh",
        "-c",
        'LD_LIBRARY_PATH=/opt/rocm/lib "$0" overrun 2>log; echo $?; "$0" right',
        executable,
    )
    assert (done.returncode, done.stdout) == (99, "99\n7\n")
    assert done.stderr.count(PLACE) == (tmp_path / "log").read_text().count(PLACE) == 1


@pytest.mark.skipif(not shutil.which("ctest"), reason="needs CMake")
def test_ctest(run, executable, tmp_path):
    tests = (f'add_test({name} "{executable}" {name})\n' for name in ("right", "overrun"))
    (tmp_path / "CTestTestfile.cmake").write_text("".join(tests))
    done = run("ctest", "-j2")
    assert done.returncode == 99
    assert "1 tests failed out of 2" in done.stdout
    assert done.stderr.count(PLACE) == 1
    assert PLACE in (tmp_path / "Testing/Temporary/LastTest.log").read_text()


def test_the_time_limit_of_a_launch(run, executable):
    done = run("--timeout", "0.2", executable, "spin")
    assert done.returncode == 99
    assert "hang" in done.stderr


def test_another_architecture_than_the_programs(run, executable):
    done = run("--arch", "gfx90a", executable, "right")
    assert done.returncode == 98
    assert "built for gfx1030, not for gfx90a" in done.stderr


def test_a_crash(run, executable):
    done = run(executable, "crash")
    assert (done.returncode, done.stdout) == (128 + signal.SIGSEGV, "7\n")
    assert "program was ended by signal 11" in done.stderr


def test_a_terminal_is_read_and_its_ctrl_c_ends_the_run(command, executable, tmp_path, all_end):
    ours, theirs = os.openpty()
    script = '"$0" echo; echo; exec "$0" linger'
    line = ["setsid", "--wait", "--ctty", *command, "sh", "-c", script, executable]
    options = dict(cwd=tmp_path, stdin=theirs, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(line, **options) as process:
        os.write(ours, b"typed\n")
        *lines, pids = (process.stdout.readline().strip() for _ in range(4))
        os.write(ours, b"\x03")
        assert (process.wait(30), lines) == (130, ["7", "typed", "7"])
    assert all_end([*map(int, pids.split())])
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("run", signal.SIGTERM, 143),
        ("run", signal.SIGKILL, -9),
        ("group", signal.SIGKILL, -9),
        ("program", signal.SIGKILL, 137),
    ],
)
def test_nothing_is_left_behind(command, executable, tmp_path, all_end, victim, number, status):
    options = dict(cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE)
    line = [*command, executable, "linger"]
    with subprocess.Popen(line, start_new_session=True, **options) as process:
        process.stdout.readline()
        pids = [*map(int, process.stdout.readline().split())]
        os.kill({"run": process.pid, "group": -process.pid, "program": pids[0]}[victim], number)
        assert process.wait(30) == status
    assert len(pids) == 2
    assert all_end(pids)
    assert not [*tmp_path.iterdir()]


def test_a_signal_does_not_wait_for_lowering(command, executable, tmp_path):
    slow = (
        "import sys, time; from pytest_kernels import cli;"
        "from pytest_kernels.emulator.machine.loader import LoadedKernel as K;"
        "K.__init__ = lambda *_, **__: (print('lowering', flush=True), time.sleep(600));"
        "sys.exit(cli.main(sys.argv[1:]))"
    )
    line = [sys.executable, "-c", slow, *command[command.index("run") :], executable, "right"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "lowering\n"
        process.terminate()
        try:
            assert process.wait(30) == 143
        finally:
            process.kill()


def test_an_orphan_is_killed_and_named(run, executable, all_end):
    done = run(executable, "orphan")
    assert done.returncode == 0
    assert "were killed: program" in done.stderr
    assert all_end([*map(int, done.stdout.split()[1:])])


def test_a_run_that_checked_nothing_says_so(run, executable):
    done = run("sh", "-c", "exit 5")
    assert done.returncode == 5
    assert "nothing was checked" in done.stderr
    done = run("env", "-i", executable, "path")
    assert done.returncode == 98
    assert "never reached the emulator" in done.stderr
    assert run("env", executable, "path").returncode == 0


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (["absent"], 98, "no file or command `absent`"),
        (["notes.txt"], 98, "neither an executable nor a source"),
        (["--flags", "-nonsense", "bad.hip"], 98, "-nonsense"),
        (["--arch", "gfx9", "true"], 98, "unknown architecture `gfx9`"),
        (["--allow", "rase", "true"], 2, "did you mean `race`?"),
        (["--json", "notes.txt", "true"], 2, "so it is not overwritten"),
    ],
)
def test_bad_input(run, tmp_path, args, status, said):
    for name in ("notes.txt", "bad.hip"):
        (tmp_path / name).write_text("notes")
    done = run(*args)
    assert done.returncode == status
    assert said in done.stderr
    assert (tmp_path / "notes.txt").read_text() == "notes"


def test_an_executable_needs_neither_numpy_nor_pytest(run, executable):
    done = run(executable, "right", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pytest_kernels.standin.supervisor" in modules
    assert not modules & {"numpy", "pytest"}
