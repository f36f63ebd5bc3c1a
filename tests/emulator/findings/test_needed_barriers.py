"""Removing any one barrier or fence from kernels/ turns that folder's smoke tier red."""

import re
import shutil
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[3] / "kernels"
SYNCHRONISATION = re.compile(r"__(syncthreads|threadfence)\(\)")
# For a folder with many instances: the few that suffice, which spares compiling the others.
NARROWED = {
    "gemm": "smoke and fp16",
    "streamk": "smoke and kernel(reduction='linear', dtype='fp16', pipeline='compv3')",
}


def sources():
    return sorted(path for path in KERNELS.rglob("*") if path.suffix in (".hip", ".h"))


def specs_that_use(source):
    own = list(source.parent.glob("*_kernelspec.py"))
    own = [spec for spec in own if f'"{source.name}"' in spec.read_text()] or own
    includes = (path for path in sources() if f'{source.name}"' in path.read_text())
    return own or [spec for path in includes for spec in specs_that_use(path)]


SITES = [
    pytest.param(source, match.span(), id=f"{source.name}-{number}")
    for source in sources()
    for number, match in enumerate(SYNCHRONISATION.finditer(source.read_text()), 1)
]


@pytest.mark.parametrize(("source", "span"), SITES)
def test_removal_is_caught(project, monkeypatch, source, span):
    copy = project.path / "kernels"
    shutil.copytree(KERNELS, copy)
    text = source.read_text()
    (copy / source.relative_to(KERNELS)).write_text(f"{text[: span[0]]}(void)0{text[span[1] :]}")
    specs = [copy / spec.relative_to(KERNELS) for spec in specs_that_use(source)]
    for spec in specs:  # the outer run may have imported the original
        monkeypatch.delitem(sys.modules, spec.stem, raising=False)
    selection = NARROWED.get(source.parent.name, "smoke")
    result = project.run("-m", selection, "-x", "--kernel-backend=emulator", *specs)
    assert result.parseoutcomes().get("failed") == 1
    result.stdout.fnmatch_lines(["race on *"])
