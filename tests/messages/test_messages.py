"""The whole text of each kind of failure. NAME.hip is a wrong copy kernel, and NAME.txt its text.
NAME.s is one in assembly, and a source with `main` is a whole program.

`UPDATE_MESSAGES=1 pytest tests/messages` rewrites the texts. Read the diff before you commit it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_kernels.findings import KINDS

FOLDER = Path(__file__).parent
SOURCES = {path.stem: path for path in FOLDER.iterdir() if path.suffix in (".hip", ".s")}
NAMES = sorted(SOURCES)
SPEC = """
from pytest_kernels import In, Kernel, Launch, Op, Out

copy = Kernel(
    op=Op({{"x": In("n"), "y": Out("n")}}, reference=lambda x: x),
    source="{source}",
    entry="copy",
    args="x, y",
    launch=Launch(grid=1, block=128),
    smoke=dict(dtype="int32", n=128),
    {keywords}
)
"""
KEYWORDS = {"budget": "budget=dict(bank_conflicts=0),"}


def kernels_failure(project, name):
    source = f"copy{SOURCES[name].suffix}"
    project.write("copy_kernelspec.py", SPEC.format(source=source, keywords=KEYWORDS.get(name, "")))
    shutil.copy(SOURCES[name], project.path / source)
    shutil.copy(FOLDER / "descriptor.inc", project.path)
    options = ["-m", "smoke", "--kernel-json=report.json"]
    if name == "regression":
        assert project.run(*options, "--kernel-save=old.json", "--kernel-flags=-DOLD").ret == 0
        options.append("--kernel-compare=old.json")
    (report,) = project.run(*options).reprec.getfailures()
    (case,) = json.loads((project.path / "report.json").read_text())["cases"]
    return report.longreprtext + "\n", case["findings"]


def programs_failure(project, name):
    shutil.copy(FOLDER / f"{name}.hip", project.path / "main.hip")
    options = [f"--builddir={project.builddir}", "--json=report.json"]
    command = [sys.executable, "-m", "pytest_kernels", "run", *options, "main.hip"]
    done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    return done.stderr, json.loads((project.path / "report.json").read_text())["findings"]


@pytest.mark.parametrize("name", NAMES)
def test_the_whole_message(project, name):
    is_program = "int main(" in SOURCES[name].read_text(encoding="utf-8")
    text, findings = (programs_failure if is_program else kernels_failure)(project, name)
    expected = FOLDER / f"{name}.txt"
    if os.environ.get("UPDATE_MESSAGES"):
        expected.write_text(text, encoding="utf-8")
    assert text == expected.read_text(encoding="utf-8")
    kind = "NotEmulated" if name == "not-emulated" else name.partition("_")[0]
    assert [each["kind"] for each in findings] == [kind]


def test_every_kind_of_finding_has_a_message():
    assert {name.partition("_")[0] for name in NAMES} >= {*KINDS, "not-emulated"}
