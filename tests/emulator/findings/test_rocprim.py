"""rocPRIM's own code, unchanged, raises nothing and agrees with numpy."""

import shutil
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


@pytest.fixture(params=["system-gfx90a", "system-gfx1030", "recent-gfx942", "recent-gfx1100"])
def options(request, project):
    shutil.copy(FOLDER / "rocprim.hip", project.path)
    shutil.copy(FOLDER / "rocprim_specs.py", project.path / "rocprim_kernelspec.py")
    toolchain, arch = request.param.split("-")
    options = ["-m", "smoke", "--kernel-backend=emulator", f"--kernel-arch={arch}"]
    if toolchain == "recent":
        options.append(f"--kernel-hipcc={request.getfixturevalue('recent_hipcc')}")
    return options


def test_primitives_pass_until_a_barrier_between_them_goes(project, options):
    result = project.run(*options)
    assert result.ret == pytest.ExitCode.OK
    assert set(result.parseoutcomes()) == {"passed", "deselected"}

    result = project.run(*options, "-k", "reverse_stripes", "--kernel-set=barrier=False")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*race on LDS `storage`*", "*rocprim.hip:*"])
