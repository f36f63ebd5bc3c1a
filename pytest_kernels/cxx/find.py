"""Finds a kernel's source file, and what lies near it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_kernels.cxx.scan import code_of, function_name, likely_files
from pytest_kernels.findings import SpecError, suggest

SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".h", ".hpp", ".cuh")
_ASSEMBLY, _CODE_OBJECTS = (".s", ".asm"), (".co", ".hsaco")
# How far a project is taken to reach above a source that is in no repository.
_LEVELS_UP = 4


def is_assembly(source: Path) -> bool:
    return source.suffix.lower() in _ASSEMBLY


def is_machine_code(source: Path) -> bool:
    """Whether the source is AMD assembly or a code object."""
    return source.suffix.lower() in (*_ASSEMBLY, *_CODE_OBJECTS)


def find_source(folder: Path, written: str | os.PathLike[str]) -> Path:
    path = folder / written
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        # After a symbolic link, `..` is not the parent that the path shows, so it is resolved.
        return path.parent.resolve() / path.name if ".." in path.parts else path
    siblings = path.parent.glob("*")
    others = [each.name for each in siblings if each.suffix in SUFFIXES or is_machine_code(each)]
    hint = suggest(path.name, others)
    raise SpecError(f"the source `{os.fspath(written)}` is not a file in {folder}{hint}")


def find_sources(folder: Path, written: object) -> tuple[Path, ...]:
    names: Sequence[Any] = written if isinstance(written, list | tuple) else [written]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise SpecError(f"`source` must be a path or a list of paths, not {written!r}")
    return tuple(dict.fromkeys(find_source(folder, name) for name in names))


def project_folders(start: Path) -> list[Path]:
    """`start` and the folders above it, as far as the root of its repository."""
    folders = [start, *start.parents]
    root = next((at for at, each in enumerate(folders) if os.path.lexists(each / ".git")), None)
    # A folder just below `/`, such as /tmp or /home, holds other people's projects.
    return folders[: root + 1] if root is not None else folders[:-2][:_LEVELS_UP] or [start]


def find_header_folder(header: str, source: Path) -> Path | None:
    """The folder nearest to the source that would supply a missing header."""
    parents = project_folders(source.parent)
    patterns = [(parent, pattern) for parent in parents for pattern in ("", "[!.]*")]
    patterns += [(parent, deep) for deep in ("[!.]*/*", "[!.]*/*/include") for parent in parents]
    for parent, pattern in patterns:
        for folder in sorted(parent.glob(pattern)) if pattern else [parent]:
            if os.path.isfile(folder / header):  # noqa: PTH113 (Path.is_file raises if it may not look)
                return folder
    return None


def sources_named_in(text: str, folder: Path) -> list[Path]:
    """The sources that Python code names in its strings."""
    names = dict.fromkeys(re.findall(r"""["']([^"'\n]+\.\w+)(?=["'])""", text))
    paths = (folder / name for name in names if name.endswith(SUFFIXES))
    return list(filter(os.path.isfile, paths))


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
