"""A program that reads a report or listing of version 1 must find every field that it had."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored_v1")


def fields(value, path=""):
    """The path and type of each value that is not null. A list's items share one path."""
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {each for item in value for each in fields(item, f"{path}[]")}
    return set() if value is None else {(path, type(value))}


@pytest.fixture(autouse=True)
def _stored_project(project):
    shutil.copy(STORED / "copy.hip", project.path)
    shutil.copy(STORED / "spec.py", project.path / "copy_kernelspec.py")


def assert_has_the_fields_of(name, written):
    stored = json.loads((STORED / name).read_text(encoding="utf-8"))
    assert (written["format"], written["version"]) == (stored["format"], 1)
    assert fields(stored) - fields(written) == set()


def test_report(report):
    assert_has_the_fields_of("report.json", report("-m", "smoke"))


def test_listing(project, command):
    project.run("-m", "smoke", "--kernel-build-only")
    listed = command("list", "--json", "-m", "smoke", f"--kernel-builddir={project.builddir}")
    assert_has_the_fields_of("listing.json", json.loads(listed.stdout.str()))
