"""An edit to the code that makes a cached result must invalidate that result."""

import ast
import shutil

import pytest

from pytest_kernels import code_digest
from pytest_kernels.build.cache.lookup import build_version
from pytest_kernels.emulator.machine.loader import lowering_version

VERSIONS = {"build": build_version, "emulator": lowering_version.__wrapped__}
# These decide nothing that is cached.
UNHASHED = {"findings", "code_digest", "process_tree"}


@pytest.fixture
def package(tmp_path, monkeypatch):
    copy = tmp_path / "pytest_kernels"
    shutil.copytree(code_digest.ROOT, copy, ignore=shutil.ignore_patterns("*.so", "core", "*.pyc"))
    monkeypatch.setattr(code_digest, "ROOT", copy)
    return copy


def imported_packages(folder):
    nodes = (n for file in folder.rglob("*.py") for n in ast.walk(ast.parse(file.read_bytes())))
    imports = (n for n in nodes if isinstance(n, ast.ImportFrom))
    modules = ([*n.module.split("."), alias.name] for n in imports for alias in n.names)
    return {parts[1] for parts in modules if parts[0] == "pytest_kernels"}


@pytest.mark.parametrize("name", VERSIONS)
def test_an_edit_to_any_imported_package_changes_the_version(package, name):
    names = {name} | imported_packages(package / name) - UNHASHED
    files = [file for each in names for file in (package / each).rglob("*.py")]
    files += (package / "include").rglob("*.h") if name == "build" else ()
    seen = {VERSIONS[name]()}
    for file in files:
        file.write_bytes(file.read_bytes() + b"\n")
        seen.add(VERSIONS[name]())
    assert len(seen) == 1 + len(files) > 30


@pytest.mark.parametrize("name", VERSIONS)
def test_a_file_in_a_new_folder_changes_the_version(package, name):
    before = VERSIONS[name]()
    (package / name / "new" / "deeper").mkdir(parents=True)
    (package / name / "new" / "deeper" / "empty.py").touch()
    assert VERSIONS[name]() != before


def test_the_version_does_not_depend_on_where_the_package_is_installed(request):
    installed = [version() for version in VERSIONS.values()]
    request.getfixturevalue("package")
    assert [version() for version in VERSIONS.values()] == installed


def test_a_package_that_has_moved_is_an_error():
    with pytest.raises(FileNotFoundError, match="gone"):
        code_digest.code_digest("gone")
