"""Finding a kernel's source."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_kernels.findings import SpecError, suggest

_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".h", ".hpp", ".cuh")


def find_source(folder: Path, written: str | os.PathLike[str]) -> Path:
    path = folder / written
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        # Through a linked folder, `..` is not the parent that the path shows.
        return path.parent.resolve() / path.name if ".." in path.parts else path
    others = [each.name for each in path.parent.glob("*") if each.suffix in _SUFFIXES]
    hint = suggest(path.name, others)
    raise SpecError(f"the source `{os.fspath(written)}` is no file in {folder}{hint}")
