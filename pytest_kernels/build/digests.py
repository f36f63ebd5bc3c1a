"""Digests the contents of files, and checks whether a build's inputs have changed."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# File times are coarse, so a file that has just changed can change again and keep its stamp. The
# digest of a file that changed more recently than this is not remembered.
_STABLE_AFTER_NS = 2_000_000_000

Stamp = tuple[int, ...]


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_json(*values: object) -> str:
    return digest_bytes(json.dumps(values).encode())


def stamp(path: Path | str) -> Stamp | None:
    """The file's ctime, mtime, size and inode. Unlike mtime, ctime cannot be set by a program."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


class Digests:
    """Gives the digest of a file, and reads the file again only if its stamp has changed."""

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
        is_stable = time.time_ns() - now[0] > _STABLE_AFTER_NS
        content = hashlib.sha256()
        try:
            with Path(name).open("rb", buffering=0) as file:
                while block := file.read(1 << 18):
                    content.update(block)
        except OSError:
            return None
        digest = content.hexdigest()[:32]
        if is_stable:
            self._known[name] = now, digest
        return digest

    def stamps(self, folder: Path, digests: Mapping[str, str | None]) -> str | None:
        """What `stamps_digest` gave when the files had these digests, if that is certain."""
        known = [self._known.get(join(folder, name), (None, "")) for name in digests]
        is_certain = [digest for _, digest in known] == list(digests.values())
        return digest_json([stamp for stamp, _ in known]) if is_certain else None


def stamps_digest(folder: Path, files: Iterable[str]) -> str:
    return digest_json([stamp(join(folder, name)) for name in files])


@dataclass(frozen=True)
class Inputs:
    """Files that a build read, and others that it would have read had they existed.

    Relative names are relative to the folder that the compiler ran in.
    """

    digests: Mapping[str, str | None]
    # The compiler may look for each of `names` in each of `dirs`. `found` lists those that exist.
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
        digests = {file: digest(join(folder, file)) for file in files}
        return cls(digests, dirs, names, _existing(folder, dirs, names))

    def change(self, folder: Path, digest: Digests, stamps: str | None = None) -> str | None:
        """Describes the first input that has changed since it was recorded, or returns None.

        The files are not read if they still have the `stamps` with which they were recorded.
        """
        is_untouched = stamps and stamps == stamps_digest(folder, self.digests)
        for file, known in () if is_untouched else self.digests.items():
            if (now := digest(join(folder, file))) != known:
                return f"{os.path.normpath(file)} {'has changed' if now else 'no longer exists'}"
        checked = {file for file in self.found if self.digests.get(file)}
        for file in sorted({*_existing(folder, self.dirs, self.names, checked)} ^ {*self.found}):
            what = "no longer exists" if file in self.found else "has been added"
            return f"{os.path.normpath(file)} {what}"
        return None


def join(folder: Path, name: str) -> str:
    """`folder / name` as text. A build has hundreds of inputs, and a Path is slow to make."""
    return name if name.startswith("/") else f"{folder}/{name}"


def _existing(
    folder: Path, dirs: Sequence[str], names: Sequence[str], checked: Container[str] = ()
) -> list[str]:
    """`checked` holds paths that are known to be files."""
    # Listing each directory once rules out nearly every name, and is cheaper than a stat for each.
    by_first_part: dict[str, list[str]] = {}
    for name in names:
        by_first_part.setdefault(name.partition("/")[0], []).append(name)
    found = list(filter(os.path.isfile, by_first_part.pop("", ())))  # the absolute names
    for directory in dirs:
        try:
            present = {".", "..", *os.listdir(join(folder, directory))}  # noqa: PTH208
        except OSError:
            continue
        paths = (
            f"{directory}/{n}"
            for part in by_first_part.keys() & present
            for n in by_first_part[part]
        )
        found += (p for p in paths if p in checked or os.path.isfile(join(folder, p)))  # noqa: PTH113
    return sorted(found)
