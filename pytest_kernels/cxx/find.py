"""Finds a kernel's source file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_kernels.cxx.scan import code_of, function_name, likely_files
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


def find_sources(folder: Path, written: object) -> tuple[Path, ...]:
    names: Sequence[Any] = written if isinstance(written, list | tuple) else [written]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise SpecError(f"`source` must be a path or a list of paths, not {written!r}")
    return tuple(dict.fromkeys(find_source(folder, name) for name in names))


def source_with(entry: str, sources: Sequence[Path]) -> Path:
    """The source that seems to define the function, or else to declare it, or else the first."""
    if len(sources) == 1:
        return sources[0]
    name = rf"\b{re.escape(function_name(entry))}\b"
    # C++ cannot include a C source, but it can use another source's declaration.
    candidates = [source for source in sources if source.suffix != ".c"] or sources
    texts = {each: "\n".join(map(code_of, likely_files(each, ()))) for each in candidates}
    for pattern in (rf"{name}\s*\([^;{{}}]*\)[^;{{}}()]*\{{", name):
        for source, text in texts.items():
            if any(_is_balanced(found[0]) for found in re.finditer(pattern, text)):
                return source
    return candidates[0]


def _is_balanced(text: str) -> bool:
    """Tells a definition from a call in a condition, as in `if (f(x)) {`."""
    return text.count("(") == text.count(")")
