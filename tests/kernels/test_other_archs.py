"""The portable kernels, where the 8-bit floats, the wave size or HIP's headers differ."""

from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "kernels"


@pytest.mark.parametrize(
    ("folder", "selection", "archs"),
    [("cast", "fp8 or bf8", "gfx90a,gfx942,gfx950"), ("reduce", "smoke", "gfx1030")],
)
def test_with_the_recent_compiler(project, recent_hipcc, folder, selection, archs):
    options = f"--kernel-hipcc={recent_hipcc}", f"--kernel-arch={archs}"
    result = project.spawn(KERNELS / folder, "-m", selection, "-pno:cacheprovider", *options)
    assert result.ret == 0
