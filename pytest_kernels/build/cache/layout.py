"""The names in a build directory. Nothing with another name is ever replaced or deleted."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_kernels.findings import SetupError

FORMAT = 1
_TAG = "CACHEDIR.TAG"
_MARKERS = {".gitignore": "*\n", _TAG: "Signature: 8a477f597d28d172789f06886806bc55\n"}
_DIGEST = "[0-9a-f]{32}"
# The pattern of the entries of each folder.
_ENTRIES = {
    "keys": _DIGEST,
    "records": _DIGEST,
    "locks": rf"{_DIGEST}|gate|compiler-\d+",
    "runs": rf"\d+-{_DIGEST}",
    "scratch": rf"{_DIGEST}-[0-9a-f]{{8}}",
    "trash": _DIGEST,
}


def users_builddir() -> Path:
    """The build directory for work that has no project, or whose project has no cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pytest-kernels")


def root_of(directory: Path) -> Path:
    return directory.absolute() / f"v{FORMAT}"


def own_entries(root: Path, folder: str) -> list[Path]:
    """The entries of `root / folder` that have the names that we give."""
    return [path for path in root.glob(f"{folder}/*") if re.fullmatch(_ENTRIES[folder], path.name)]


def is_digest(name: str) -> bool:
    return re.fullmatch(_DIGEST, name) is not None


def mark_as_cache(root: Path) -> None:
    """Tells git and backup programs to skip the directory."""
    for name, text in _MARKERS.items():
        if not (root / name).exists():
            (root / name).write_text(text)


def require_no_foreign_files(directory: Path) -> None:
    """Raises SetupError if `directory` has a `v1` of the user's own, as an API's source may."""
    root = root_of(directory)
    if not (root / _TAG).exists() and (foreign := next(_foreign_files(root), None)):
        raise SetupError(
            f"{directory} is not a build directory: it holds {foreign}, which pytest-kernels did"
            " not write; name another directory"
        )


def _foreign_files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for path in root.glob("[!.]*"):
        if path.name in _ENTRIES and path.is_dir():
            pattern = _ENTRIES[path.name]
            yield from (each for each in path.glob("[!.]*") if not re.fullmatch(pattern, each.name))
        elif path.name != _TAG:
            yield path
