"""Finds a kernel's source file."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_kernels.findings import SpecError, suggest

_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".h", ".hpp", ".cuh")


def find_source(folder: Path, written: str | os.PathLike[str]) -> Path:
    path = folder / written
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        # After a symbolic link, `..` is not the parent that the path shows, so it is resolved.
        return path.parent.resolve() / path.name if ".." in path.parts else path
    others = [each.name for each in path.parent.glob("*") if each.suffix in _SUFFIXES]
    hint = suggest(path.name, others)
    raise SpecError(f"the source `{os.fspath(written)}` is not a file in {folder}{hint}")
