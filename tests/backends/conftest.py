import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Double:
    """The machine that runs in a `project` see: AMD GPUs behind the double of libamdhip64."""

    def __init__(self, project, monkeypatch):
        self.set = monkeypatch.setenv
        self.log = project.path / "hip.log"

    def calls(self):
        """Each is a process id, the number of a card, and a function's name."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [tuple(line.split()) for line in lines]

    def cards_used(self):
        """That of each process which opened one, in order."""
        return [card for _, card, name in self.calls() if name == "hipHostRegister"]


@pytest.fixture(scope="session")
def double_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("double")
    source = HERE / "double" / "amdhip64.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", folder / "libamdhip64.so"], check=True)
    # Host code asks for the library by its versioned name.
    for major in (5, 6, 7):
        (folder / f"libamdhip64.so.{major}").symlink_to("libamdhip64.so")
    return folder


@pytest.fixture
def double(project, double_folder, monkeypatch):
    double = Double(project, monkeypatch)
    for name in (
        "ROCM_PATH",
        "ROCM_HOME",
        *(f"{x}_VISIBLE_DEVICES" for x in ("HIP", "ROCR", "CUDA")),
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(double_folder), prepend=os.pathsep)
    double.set("HIP_DOUBLE_MODEL", str(HERE / "double"))
    double.set("HIP_DOUBLE_CARDS", "gfx90a")
    double.set("HIP_DOUBLE_BUILDS", str(project.builddir))
    double.set("HIP_DOUBLE_LOG", str(double.log))
    # Slots are shared by all of a user's runs, and so by this suite's workers.
    double.set("TMPDIR", str(project.pytester.mkdir("tmp")))
    monkeypatch.setattr("tempfile.tempdir", None)
    return double


@pytest.fixture
def on_gpu(request):
    """The option for the double, or for the real cards of the back end in $REAL_GPU."""
    backend = os.environ.get("REAL_GPU")
    request.getfixturevalue("real_gpus" if backend else "double")
    return f"--kernel-backend={backend or 'amd'}"


@pytest.fixture
def write_tests(project):
    """Write a test file, in which `SOURCE` names the kernels that these tests share."""

    def write(text="", copy=None):
        head = "import os, numpy as np, pytest; from pytest_kernels import *; "
        project.write("gpu_source.py", f"SOURCE = {str(HERE / 'gpu_kernels.hip')!r}")
        if copy:
            return shutil.copy(HERE / "scenarios" / copy, project.path / "test_it.py")
        path = project.write("test_it.py", text)
        path.write_text(f"{head}from gpu_source import SOURCE\n{path.read_text()}")
        return path

    return write
