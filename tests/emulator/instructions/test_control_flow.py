"""Divergence, calls and private memory, against the same source run on the host."""

import re
from pathlib import Path

import pytest
from portable import check_program
from support.variants import BOTH, builddir_fixture, gpu_fixture, on  # noqa: F401

FOLDER = Path(__file__).parent
SOURCE = FOLDER / "control_flow.hip"
PROGRAMS = re.findall(
    r"^    case \d+: return (\w+)\(x\);$", SOURCE.read_text().split("u32 program")[1], re.MULTILINE
)


@pytest.mark.parametrize("name", PROGRAMS)
@on(*BOTH, "system gfx1030 -O0", "recent gfx90a -O0", "recent gfx90a -O1")
def test_program(gpu, builddir, name):
    check_program(gpu, builddir, SOURCE, PROGRAMS.index(name))
