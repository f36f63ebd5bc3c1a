"""What host code does to memory that a device is using."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("host_accesses.hip")
RACES = """
    byte source straddle event repeated strings copying input output heap stack flag counter abort
    atomics small_copy ping_pong queued_copy callback result_pointer thread_counter handlers forks
""".split()
if " avx2 " in Path("/proc/cpuinfo").read_text():
    RACES += ["masked", "gather"]
KINDS = dict.fromkeys(RACES, "race") | dict(
    device_pointer="bad-pointer", device_output="bad-pointer", freed="use-after-free"
)
ONLY_RIGHT = ["read_only", "poll_and_query", "threads", "thread_polls"]
SHARING_WITH_THREADS = ["stack", "registered_threads"]


@pytest.fixture(scope="module")
def run_cases(shared_builddir, tmp_path_factory):
    """Runs cases under one supervisor. Gives each one's status and stderr, and the notes."""
    folder = tmp_path_factory.mktemp("host_accesses")
    (folder / SOURCE.name).write_bytes(SOURCE.read_bytes())
    command = [sys.executable, "-m", "pytest_kernels", "run", "--builddir", str(shared_builddir)]
    options = dict(cwd=folder, text=True, timeout=600)
    # A function that ends in a call would be missing from the lines that findings cite.
    flags = "--flags=-fno-optimize-sibling-calls"
    program = subprocess.check_output([*command, flags, SOURCE.name, "path"], **options).strip()

    def run_cases(names, form, *flags):
        script = f'for name; do "$0" $name {form} 2>$name.log; echo $?; done'
        arguments = [*flags, "--json", "report.json", "sh", "-c", script, program, *names]
        done = subprocess.run([*command, *arguments], capture_output=True, **options)
        results = {
            name: (int(status), (folder / f"{name}.log").read_text())
            for name, status in zip(names, done.stdout.split(), strict=True)
        }
        return results, json.loads((folder / "report.json").read_text())["notes"]

    return run_cases


def marked_lines(name):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return {n for n, line in lines if name in line.partition("  // ")[2].split() and n > 2}


def test_right_programs_pass_and_are_fully_checked(run_cases):
    names = [name for name in (*KINDS, *ONLY_RIGHT) if name not in SHARING_WITH_THREADS]
    results, notes = run_cases(names, "right")
    assert results == dict.fromkeys(names, (0, ""))
    assert notes == []


def test_wrong_programs_are_reported_with_the_lines_of_both_sides(run_cases):
    results, _ = run_cases(list(KINDS), "wrong")
    missed = {}
    for name, (status, message) in results.items():
        cited = set(map(int, re.findall(rf"{SOURCE.name}:(\d+)", message)))
        assert marked_lines(name)
        if status != 99 or f"[{KINDS[name]}]" not in message or marked_lines(name) - cited:
            missed[name] = status, message
    assert not missed


def test_a_waived_race_lets_the_program_go_on(run_cases):
    results, _ = run_cases(["byte", "input"], "wrong", "--allow", "race")
    assert list(results.values()) == [(0, "")] * 2


def test_a_segfault_stays_one(run_cases):
    results, _ = run_cases(["crash"], "right")
    assert results["crash"][0] == 139


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["busy"], "very many"),
        (["scattered"], "scattered"),
        (SHARING_WITH_THREADS, "shares a page"),
    ],
)
def test_what_cannot_be_watched_is_noted(run_cases, names, cause):
    results, (note,) = run_cases(names, "right")
    assert results == dict.fromkeys(names, (0, ""))
    assert cause in note
