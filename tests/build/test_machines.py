"""Shards, and workers that have build directories of their own."""

import re
import shlex
import subprocess
import sys

import pytest

SERVER = """
import sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socket = socketserver.bind_and_listen(("127.0.0.1", 0), get_execmodel("thread"))
print(socket.getsockname()[1], file=sys.stderr, flush=True)
socketserver.execmodel = get_execmodel("thread")
socketserver.startserver(socket, loop=False)
"""


def selected(suite, *args):
    return [item.nodeid for item in suite.items(*args)]


@pytest.mark.parametrize("count", [1, 2, 3, 11])
def test_shards_hold_each_test_once(suite, plain, count):
    shards = [selected(suite, f"--kernel-shard={i}/{count}") for i in range(1, count + 1)]
    assert sorted(test for shard in shards for test in shard) == sorted(selected(suite))
    instances = [{*re.findall(r"\[(fp\d+-\w+)-n", " ".join(shard))} for shard in shards]
    assert sum(map(len, instances)) == 6
    assert max(map(len, instances)) - min(map(len, instances)) <= 1


def test_shards_repeat_no_compile(suite):
    for index in (1, 2, 3):
        result = suite.run("-m", "not unit", f"--kernel-shard={index}/3")
        result.assert_outcomes(passed=4)
        result.stdout.fnmatch_lines(["kernels: 2 instances built, 0 reused*"])


def test_a_shard_is_the_same_in_another_checkout_and_order(suite, plain, monkeypatch, tmp_path):
    before = selected(suite, "--kernel-shard=2/3")
    moved = tmp_path / "elsewhere"
    moved.mkdir()
    for name in ("k", "pytest.ini"):
        (suite.path / name).rename(moved / name)
    monkeypatch.chdir(moved)
    after = selected(suite, "--kernel-shard=2/3", "k/test_plain.py", "k/scale_kernelspec.py")
    assert sorted(after) == sorted(before)


def test_an_empty_shard_passes_but_an_empty_selection_does_not(suite):
    assert suite.run("-m", "smoke", "--kernel-shard=9/9").ret == 0
    assert suite.run("-k", "nothing", "--kernel-shard=1/2").ret == 5


@pytest.mark.parametrize("text", ["0/2", "3/2", "2", "a/b", "1/0", "-1/2"])
def test_a_bad_shard(suite, text):
    suite.run(f"--kernel-shard={text}").stderr.fnmatch_lines(["*is not a shard such as `2/4`*"])


@pytest.fixture
def machines(suite, tmp_path):
    """Two checkouts, each with a socket server on loopback."""
    servers, places = [], []
    for name in ("one", "two"):
        subprocess.run(["cp", "-r", suite.path, tmp_path / name], check=True)
        pipes = dict(stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        servers.append(subprocess.Popen([sys.executable, "-c", SERVER], **pipes))
        port = int(servers[-1].stderr.readline())
        places.append(f"--tx=socket=127.0.0.1:{port}//chdir={tmp_path / name}")
    yield places
    for server in servers:
        server.kill()
        server.communicate()


def test_socket_workers_build_apart_and_are_merged(suite, machines, tmp_path):
    options = "-m", "smoke", "--dist=load", *machines, "--kernel-builddir=build"
    result = suite.pytester.runpytest_subprocess(*options, timeout=300)
    result.assert_outcomes(passed=8)
    result.stdout.fnmatch_lines(["kernels: 8 instances built, 0 reused, *over 2 build directories"])
    assert all(list((tmp_path / name).glob("build/**/unit.co")) for name in ("one", "two"))
    assert not (suite.path / "build").exists()


def test_ssh_workers(suite, tmp_path, monkeypatch):
    """This `ssh` runs its command here."""
    ssh = tmp_path / "bin/ssh"
    ssh.parent.mkdir()
    ssh.write_text('#!/bin/bash\nexec bash -c "${@: -1}"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(ssh.parent), prepend=":")
    subprocess.run(["cp", "-r", suite.path, tmp_path / "far"], check=True)
    (tmp_path / "far/k/factor.h").write_text("#define FACTOR 3")
    place = f"--tx=ssh=far//python={sys.executable}//chdir={tmp_path / 'far'}"
    result = suite.spawn("-m", "smoke", "--dist=load", place)
    result.assert_outcomes(failed=8)
    result.stdout.fnmatch_lines(["mismatch in `y`*", "kernels: 4 instances built*"])


def test_the_commands_of_the_manuals_workflow(suite, manual, command):
    workflow = manual("ci.md", "yaml").replace("${{ matrix.shard }}", "1")
    smoke, nightly, prune = map(shlex.split, re.findall(r"run: (pytest.*)", workflow))
    suite.pytester.runpytest_subprocess(*smoke[1:]).assert_outcomes(passed=11)
    suite.pytester.runpytest_subprocess(*nightly[1:]).assert_outcomes(passed=2)
    command(*prune[1:]).stdout.fnmatch_lines(["removed 0 records*", "  5 instances for gfx90a"])
