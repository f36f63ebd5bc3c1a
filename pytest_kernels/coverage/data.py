"""The coverage of a run, which merges with that of others, and the file that holds it."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from pytest_kernels.findings import SetupError

FORMAT, VERSION = "pytest-kernels-coverage", 1
LINE, BRANCH, FUNCTION = "line", "branch", "function"


class Item(NamedTuple):
    """Something that a test can reach. A branch's name is its outcome, such as `true`."""

    kind: str
    line: int
    column: int = 0
    name: str = ""


def text_digest(content: bytes) -> str:
    """The same for every checkout of a file, whatever its line ends."""
    return hashlib.sha256(
        b"\n".join(content.removeprefix(codecs.BOM_UTF8).splitlines())
    ).hexdigest()


@dataclass
class FileCoverage:
    digest: str
    # Whether each item was reached.
    items: dict[Item, bool] = field(default_factory=dict)

    def add(self, items: Iterable[tuple[Item, bool]]) -> None:
        for item, is_reached in items:
            self.items[item] = is_reached or self.items.get(item, False)

    def of_kind(self, kind: str) -> list[tuple[Item, bool]]:
        return sorted(pair for pair in self.items.items() if pair[0].kind == kind)


class Count(NamedTuple):
    reached: int
    total: int

    @staticmethod
    def of(files: Iterable[FileCoverage], *kinds: str) -> Count:
        found = [hit for file in files for item, hit in file.items.items() if item.kind in kinds]
        return Count(sum(found), len(found))

    @property
    def missed(self) -> int:
        return self.total - self.reached

    @property
    def share(self) -> float:
        return self.reached / self.total if self.total else 1

    def __str__(self) -> str:
        """A percentage that is 0 or 100 only if it is exactly so."""
        percent = round(100 * self.share)
        return f"{min(max(percent, 1), 99) if 0 < self.share < 1 else percent}%"


@dataclass
class Coverage:
    """Paths are real and absolute."""

    files: dict[Path, FileCoverage] = field(default_factory=dict)
    # The files with device code that could not be measured, each with a reason.
    unmeasured: set[tuple[Path, str]] = field(default_factory=set)
    notes: set[str] = field(default_factory=set)

    def merge(self, newer: Coverage) -> list[Path]:
        """Returns the files whose text differs. Their older coverage is dropped."""
        changed = []
        for path, file in newer.files.items():
            if self.files.setdefault(path, FileCoverage(file.digest)).digest != file.digest:
                self.files[path] = FileCoverage(file.digest)
                self.unmeasured = {each for each in self.unmeasured if each[0] != path}
                changed.append(path)
            self.files[path].add(file.items.items())
        self.unmeasured |= newer.unmeasured
        self.notes |= newer.notes
        return changed

    def without(self, patterns: Sequence[str], root: Path) -> Coverage:
        """Leaves out the files that a pattern matches, by their whole path or that from `root`."""

        def is_kept(path: Path) -> bool:
            names = str(path), os.path.relpath(path, root.resolve())
            return not any(fnmatch(name, pattern) for name in names for pattern in patterns)

        files = {path: file for path, file in sorted(self.files.items()) if is_kept(path)}
        return Coverage(files, {each for each in self.unmeasured if is_kept(each[0])}, self.notes)

    def to_json(self, root: Path) -> bytes:
        """Paths within `root` are relative, so that another checkout can use them."""
        files = {
            short_name(path, root): {
                "digest": file.digest,
                "items": [[*item, hit] for item, hit in sorted(file.items.items())],
            }
            for path, file in sorted(self.files.items())
        }
        document = {
            "format": FORMAT,
            "version": VERSION,
            "root": str(root.resolve()),
            "files": files,
            "unmeasured": [[short_name(path, root), why] for path, why in sorted(self.unmeasured)],
            "notes": sorted(self.notes),
        }
        return f"{json.dumps(document)}\n".encode()

    @staticmethod
    def from_json(content: bytes, root: Path, origin: object) -> Coverage:
        """Relative paths are taken from `root`, unless only the root that was stored has them."""
        try:
            document = json.loads(content)
            if document["format"] != FORMAT:
                raise ValueError
            if document["version"] == VERSION:
                return _read(document, root)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise SetupError(f"{origin} is not a file of kernel coverage, or is damaged") from None
        raise SetupError(
            f"{origin} has version {document['version']} of the format, but this release reads"
            f" only {VERSION}; upgrade pytest-kernels"
        )


def _read(document: Any, root: Path) -> Coverage:
    names = [name for name in document["files"] if not Path(name).is_absolute()]
    roots = (each for each in (root, Path(document["root"])) for n in names if (each / n).exists())
    root = next(roots, root).resolve()
    files = {
        root / name: FileCoverage(
            str(file["digest"]),
            {
                Item(str(kind), int(line), int(column), str(label)): bool(hit)
                for kind, line, column, label, hit in file["items"]
            },
        )
        for name, file in document["files"].items()
    }
    unmeasured = {(root / name, str(why)) for name, why in document["unmeasured"]}
    return Coverage(files, unmeasured, set(map(str, document["notes"])))


def short_name(path: Path, root: Path) -> str:
    root = root.resolve()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
