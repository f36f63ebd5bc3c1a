"""The lines and branches of each construct, with every compiler."""

import shutil
from pathlib import Path

import pytest

TEST = """
import numpy as np

def test_shapes(gpu):
    i, y = np.arange(64), gpu.out(64, "int32")
    gpu.kernel("shapes.hip", "shapes<2>").launch(y, 64, grid=1, block=64)
    # This fails if the run with probes leaves its mark on the device variable.
    assert y.numpy().tolist() == (65 - i + 2 * i + np.maximum(i, 1)).tolist()
"""


@pytest.mark.parametrize("compiler", ["hipcc", "recent_hipcc", "nvcc"])
def test_each_line_and_branch_is_as_its_comment_says(project, request, tracefile, compiler):
    sources = [project.path / name for name in ("shapes.hip", "shapes.h")]
    for source in sources:
        shutil.copy(Path(__file__).with_name(source.name), source)
    project.write("test_shapes.py", TEST)
    options = ["--kernel-arch=sm_80"] if compiler == "nvcc" else []
    if compiler == "recent_hipcc":
        options = [f"--kernel-hipcc={request.getfixturevalue(compiler)}"]
    result = project.run("--kernel-cov-report=lcov:cov.lcov", *options)
    result.assert_outcomes(passed=1)
    result.stdout.no_re_match_line(".*(not measured|only lines|may cover more)")
    found = tracefile()
    assert [wrong for source in sources for wrong in found.disagreements(source)] == []
    assert set(found.lines) == {"shapes.hip", "shapes.h"}
    missed = {name for name, ran in found.functions["shapes.h"].items() if not ran}
    assert missed == {"halved", "never_called", "never_instantiated", "unused"}
