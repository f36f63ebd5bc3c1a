"""The Stream-K suites pass on each architecture, and fail wrong copies of the kernel.

tests/emulator/findings/test_needed_barriers.py removes each barrier and fence.
"""

import shutil
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "kernels"


@pytest.fixture
def family(project, monkeypatch):
    """A copy of the family's folder."""
    for folder in ("gemm", "streamk"):
        shutil.copytree(KERNELS / folder, project.path / folder)
    for module in (KERNELS / "streamk").glob("*.py"):  # the outer run may have imported them
        monkeypatch.delitem(sys.modules, module.stem, raising=False)
    return project.path / "streamk"


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def run(project, suite, axes, *options):
    spec = f"streamk/streamk_kernelspec.py::{suite}"
    return project.run(spec, "-m", f"smoke and streamk and kernel({axes})", *options)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_smoke_passes_on(project, family, recent_hipcc, arch):
    options = (f"--kernel-arch={arch}", f"--kernel-hipcc={recent_hipcc}")
    result = project.run(family, "-m", "smoke", *options)
    assert result.ret == 0
    assert result.parseoutcomes().keys() <= {"passed", "deselected"}


@pytest.mark.parametrize(
    ("suite", "axes", "source", "old", "new", "finding"),
    [
        pytest.param(
            "atomic", "dtype='bf16', schedule='sk_4'", "streamk.hip",
            "piece.first, piece.last", "piece.first, piece.last - (piece.rank == 1)", "mismatch",
            id="lost-iteration",
        ),
        pytest.param(
            "atomic", "dtype='fp16', schedule='both'", "streamk.hip",
            "atomic_add(target, sum)", "*target = C(float(*target) + sum)", "race",
            id="plain-add",
        ),
        pytest.param(
            "tree", "dtype='fp16', schedule='sk_ragged'", "streamk.hip",
            "piece.rank + peer <", "piece.rank + 2 * peer <=", "mismatch",
            id="tree-needs-a-power-of-two",
        ),
        pytest.param(
            "linear", "dtype='fp16', schedule='both'", "workspace.h",
            "__threadfence();  // Other", "__threadfence_block();  // Other", "race",
            id="block-scoped-fence",
        ),
        pytest.param(
            "linear", "dtype='fp16', schedule='both'", "workspace.h",
            "+= slot(worker, part)",
            "+= __builtin_convertvector(__builtin_convertvector(slot(worker, part), "
            "Vector<_Float16, 4>), Vector<float, 4>)",
            "mismatch",
            id="partials-in-fp16",
        ),
    ],
)  # fmt: skip
def test_a_wrong_copy_fails(project, family, suite, axes, source, old, new, finding):
    edit(family / source, old, new)
    result = run(project, suite, axes)
    assert result.parseoutcomes().keys() <= {"failed", "deselected"}
    result.stdout.re_match_lines([rf"{finding}\b"])


def test_only_a_second_launch_shows_a_flag_that_stays_set(project, family):
    edit(family / "workspace.h", "set_flag(worker, 0);", "")
    axes = "reduction='linear', dtype='fp16', schedule='both_ragged'"
    assert run(project, "linear", axes).ret == 0
    result = run(project, "second_launch", axes)
    assert result.parseoutcomes()["failed"] == 1
    result.stdout.fnmatch_lines(["*race on `partials`*"])


def test_the_atomic_bound_needs_the_second_writer(project, family):
    """5 tiles of 2 iterations on 4 workers: every share fills a tile, yet one tile is split."""
    sizes = [f"--kernel-set={each}" for each in ("m=80", "n=32", "k=64", "workers=4")]
    axes = "dtype='fp16', schedule='both'"
    assert run(project, "atomic", axes, *sizes).ret == 0
    result = run(project, "atomic", axes, *sizes, "--kernel-set=writers=1")
    result.stdout.fnmatch_lines(["mismatch in `c`*"])
