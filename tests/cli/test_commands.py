"""`pytest-kernels list` and `cache`."""

import json
import os
import time
from pathlib import Path

import pytest


def test_list_needs_no_compiler_and_names_what_is_built(suite, plain, command):
    options = "-m", "smoke", f"--kernel-builddir={suite.builddir}", "--kernel-hipcc=no-such-hipcc"
    command("list", *options).stdout.fnmatch_lines(
        [
            "9 cases",
            "  k/scale_kernelspec.py::scale[[]fp32-*-n1]",
            "4 instances",
            "  scale<__half, 64> in k/scale.hip for gfx90a",
            "1 generated unit",
            "  k/scale.hip for gfx90a: 4 instances, 0 built",
        ]
    )
    suite.run("-m", "smoke", "k/scale_kernelspec.py")
    listing = json.loads(command("list", "--json", *options).stdout.str())
    assert (listing["format"], listing["version"]) == ("pytest-kernels-list", 1)
    assert [case["nodeid"] for case in listing["cases"]] == [
        item.nodeid for item in suite.items("-m", "smoke")
    ]
    first = listing["cases"][0]
    assert first["axes"] == {"dtype": "fp32", "block": 32, "n": 1}
    assert listing["instances"][first["instances"][0]]["entry"] == "scale<float, 32>"
    (unit,) = listing["units"]
    assert unit["built"] == 4
    assert [Path(file).name for file in unit["files"] if Path(file).exists()] == [
        "unit.bc",
        "unit.co",
        "unit.ll.gz",
    ]


def test_list_by_spec_and_tier(suite, command):
    assert command("list", "--brief").outlines == [
        "k/scale.scale.unit: 3 cases",
        "k/scale.scale.smoke: 8 cases",
        "k/scale.scale.extended: 4 cases",
    ]


def test_list_fails_on_a_mistake(suite, command):
    result = command("list", "--kernel-set=blok=1")
    assert result.ret == 1
    result.stderr.fnmatch_lines(["*did you mean `block`?"])
    suite.write("k/bad_kernelspec.py", "import no_such_module")
    result = command("list")
    assert result.ret == 1
    result.stderr.fnmatch_lines(["*bad_kernelspec.py*no_such_module*"])


def test_cache_shows_and_prunes_the_projects_directory(suite, command, own_builddir):
    suite.write("pytest.ini", f"[pytest]\nkernel_builddir = {own_builddir}")
    suite.run("-m", "smoke")
    month_ago = time.time() - 31 * 86_400
    for record in own_builddir.glob("v1/records/*"):
        os.utime(record, (month_ago, month_ago))
    suite.run("-m", "extended")
    command("cache").stdout.fnmatch_lines(["*build dir: * MiB, format v1", "  6 instances for*"])
    command("cache", "prune", "--older-than=5w").stdout.fnmatch_lines(["removed 0 records*"])
    command("cache", "prune").stdout.fnmatch_lines(["removed 1 record*", "  2 instances for*"])
    command("cache", "prune", "--max-size=1M").stdout.no_fnmatch_line("removed 0*")
    assert sum(file.stat().st_size for file in own_builddir.glob("v1/records/*/*")) <= 1 << 20
    suite.run().assert_outcomes(passed=15)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["cache", "prune", "--all", "--kernel-builddir=k"], "is not a build directory"),
        (["cache", "prune", "--max-size=big"], "is not a value such as 500M"),
        (["cache", "--all"], "apply only to `cache prune`"),
        (["cahce"], "did you mean `cache`"),
    ],
)
def test_bad_arguments(suite, command, args, words):
    result = command(*args)
    assert result.ret != 0
    assert words in result.stderr.str()
    assert (suite.path / "k/scale.hip").exists()
