"""Fixtures that write and run tests whose measurements are known."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEAD = f"""
import numpy as np, pytest
from pytest_kernels import *
SOURCE = {str(HERE / "known.hip")!r}

def gather(gpu, n=64, stride=1):
    y = gpu.out(n, "fp32")
    x = np.ones(n * max(stride, 1), "f4")
    gpu.kernel(SOURCE, "gather").launch(x, y, stride, n, grid=cdiv(n, 64), block=64)
    return y

def chain(gpu, steps=1, lanes=64):
    gpu.kernel(SOURCE, "chain").launch(gpu.out(64, "fp32"), steps, lanes, grid=1, block=64)
"""


@pytest.fixture
def tests(project):
    return lambda text, name="test_it.py": project.write(name, HEAD + textwrap.dedent(text))


@pytest.fixture
def report(project):
    """Run, and give the JSON report."""

    def report(*args, run=project.run):
        run("--kernel-json=report.json", *args)
        return json.loads((project.path / "report.json").read_text())

    return report


@pytest.fixture
def shipped(project):
    """Copy a kernel of kernels/, perhaps with one edit."""

    def copy(name, old="", new=""):
        folder = HERE.parents[1] / "kernels" / name
        # Under its own name it would clash with the module that this process may have collected.
        shutil.copy(folder / f"{name}_kernelspec.py", project.path / "copied_kernelspec.py")
        source = (folder / f"{name}.hip").read_text()
        assert old in source
        project.write(f"{name}.hip", source.replace(old, new) if old else source)

    return copy
