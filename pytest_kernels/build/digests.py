"""Content digests of files, and whether a build's inputs are still what they were."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# A file's times move in ticks, so one that changed just now can change again unseen.
_SETTLED_NS = 2_000_000_000

Stamp = tuple[int, ...]


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_json(*values: object) -> str:
    return digest_bytes(json.dumps(values).encode())


def stamp(path: Path | str) -> Stamp | None:
    """Its first item is the time of the last change, which, unlike mtime, nobody can set."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


class Digests:
    """Reads each file once, for as long as it stays untouched."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Stamp, str]] = {}

    def __call__(self, path: Path | str) -> str | None:
        name = os.fspath(path)
        now = stamp(name)
        if now is None:
            return None
        known = self._known.get(name)
        if known and known[0] == now:
            return known[1]
        settled = time.time_ns() - now[0] > _SETTLED_NS
        content = hashlib.sha256()
        try:
            with Path(name).open("rb", buffering=0) as file:
                while block := file.read(1 << 18):
                    content.update(block)
        except OSError:
            return None
        digest = content.hexdigest()[:32]
        if settled:
            self._known[name] = now, digest
        return digest


@dataclass(frozen=True)
class Inputs:
    """Files that a build read, and others that it would have read had they existed.

    Relative names are relative to the folder that the compiler ran in.
    """

    digests: Mapping[str, str | None]
    # Each of `names` is looked for in each of `dirs`. Just `found` exist.
    dirs: Sequence[str]
    names: Sequence[str]
    found: Sequence[str]

    @classmethod
    def record(
        cls,
        folder: Path,
        files: Iterable[str],
        dirs: Iterable[str],
        names: Iterable[str],
        digest: Digests,
    ) -> Inputs:
        dirs, names = sorted(set(dirs)), sorted(set(names))
        digests = {file: digest(folder / file) for file in files}
        return cls(digests, dirs, names, _existing(folder, dirs, names))

    def change(self, folder: Path, digest: Digests) -> str | None:
        """The first difference from when they were recorded, in words."""
        for file, known in self.digests.items():
            if (now := digest(_join(folder, file))) != known:
                return f"{os.path.normpath(file)} {'has changed' if now else 'is gone'}"
        for file in sorted({*_existing(folder, self.dirs, self.names)} ^ {*self.found}):
            return f"{os.path.normpath(file)} {'is gone' if file in self.found else 'is new'}"
        return None


def _join(folder: Path, name: str) -> str:
    return name if name.startswith("/") else f"{folder}/{name}"


def _existing(folder: Path, dirs: Sequence[str], names: Sequence[str]) -> list[str]:
    # One listing of a directory rules out nearly every name.
    by_first_part: dict[str, list[str]] = {}
    for name in names:
        by_first_part.setdefault(name.partition("/")[0], []).append(name)
    found: list[str] = []
    for directory in dirs:
        try:
            present = {".", "..", *os.listdir(_join(folder, directory))}  # noqa: PTH208
        except OSError:
            continue
        paths = (
            f"{directory}/{n}"
            for part in by_first_part.keys() & present
            for n in by_first_part[part]
        )
        found += (path for path in paths if os.path.isfile(_join(folder, path)))  # noqa: PTH113
    return sorted(found)
