import contextlib
import os
import re
import textwrap
from pathlib import Path

import pytest
from support.lossy_gemm import lossy_gemm  # noqa: F401
from support.measured_tests import report, shipped, tests  # noqa: F401
from support.scale_suite import command, own_builddir, plain, read_only, start, suite  # noqa: F401
from support.shared_work import _shared_work  # noqa: F401

VISIBLE_DEVICES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
OUTER_ENVIRONMENT = dict(os.environ)


def pytest_pycollect_makemodule():
    # Not at the top: a run of kernels/ alone loads this file, and hypothesis is slow to import.
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "repeatable",
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("repeatable")


class Project:
    """A user's project in a folder of its own. Its runs share one build directory."""

    def __init__(self, pytester, builddir):
        self.pytester = pytester
        self.path = pytester.path
        self.builddir = builddir

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def run(self, *args):
        """Run pytest in this process, which spares the imports."""
        return self.pytester.runpytest_inprocess(f"--kernel-builddir={self.builddir}", *args)

    def spawn(self, *args):
        """Run pytest in a new process."""
        return self.pytester.runpytest_subprocess(f"--kernel-builddir={self.builddir}", *args)

    def items(self, *args):
        """The tests that `args` select."""
        recorder = self.pytester.inline_run("--collect-only", *args)
        return recorder.getcall("pytest_collection_finish").session.items


@pytest.fixture(scope="session")
def shared_builddir(tmp_path_factory, _shared_work):  # noqa: F811
    """One build directory for the whole run, xdist workers included."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"


@pytest.fixture(scope="session")
def _product_imported():
    # pytester forgets the modules that a run imports, and extension modules load only once.
    import importlib
    import pkgutil

    import pytest_kernels.findings

    # The product imports these late, so each run would import them again.
    for name in ("numpy.random", "elftools.elf.elffile", "msgpack", "psutil"):
        importlib.import_module(name)
    for module in pkgutil.walk_packages(pytest_kernels.__path__, "pytest_kernels."):
        # The tests for GPUs also run where the emulator's core is not built.
        with contextlib.suppress(pytest_kernels.findings.SetupError):
            importlib.import_module(module.name)


@pytest.fixture
def project(_product_imported, pytester, shared_builddir, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest")
    # So that `auto` takes the emulator on every machine.
    for name in VISIBLE_DEVICES:
        monkeypatch.setenv(name, "-1")
    return Project(pytester, shared_builddir)


@pytest.fixture
def real_gpus(project, monkeypatch):
    """Show the machine's GPUs to `project` again."""
    for name in VISIBLE_DEVICES:
        monkeypatch.delenv(name)
        if name in OUTER_ENVIRONMENT:
            monkeypatch.setenv(name, OUTER_ENVIRONMENT[name])


@pytest.fixture(scope="session")
def manual():
    """A fenced example of a page in docs/: the first in that language that holds `words`."""

    def example(page, language, words=""):
        text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
        blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        return next(block for block in blocks if words in block)

    return example


@pytest.fixture(scope="session")
def recent_hipcc():
    """The path of a hipcc from HIP 6 or later."""
    path = os.environ.get("RECENT_HIPCC")
    if not path:
        pytest.skip("set $RECENT_HIPCC to a hipcc from HIP 6 or later")
    assert Path(path).is_file(), f"$RECENT_HIPCC names {path}, which does not exist"
    return path
