import shutil
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("kernels.hip")
IMPORTS = "import numpy as np, pytest; from pytest_kernels import *\n"
SAXPY = {
    "op": 'Op({"x": In("n"), "y": InOut("n")}, lambda alpha, x, y: alpha * x + y)',
    "source": repr(str(SOURCE)),
    "entry": '"saxpy<{dtype}, {block}>"',
    "args": '"alpha, x, y, n"',
    "launch": "lambda n, block: Launch(grid=cdiv(n, block), block=block)",
    "smoke": 'dict(dtype="fp32", block=64, alpha=2.0, n=100)',
}


@pytest.fixture
def saxpy():
    """The text of a spec, one keyword a line, with some changed or (None) left out."""

    def text(name="saxpy", **changes):
        keywords = {key: value for key, value in (SAXPY | changes).items() if value is not None}
        lines = "".join(f"    {key}={value},\n" for key, value in keywords.items())
        return f"{name} = Kernel(\n{lines})\n"

    return text


@pytest.fixture
def write(project):
    """Write a spec file or a test file. `SOURCE` names the kernels, which all tests share."""

    def write(*parts, name="a_kernelspec.py"):
        head = IMPORTS.replace("\n", f"; SOURCE = {str(SOURCE)!r}\n")
        return project.write(name, head + "".join(map(textwrap.dedent, parts)))

    return write


@pytest.fixture
def names(project):
    return lambda *args: [item.name for item in project.items(*args)]


@pytest.fixture
def local_source(project):
    return Path(shutil.copy(SOURCE, project.path))
