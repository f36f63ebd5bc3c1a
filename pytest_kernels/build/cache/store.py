"""The build directory.

    v1/keys/<key>/<record>    an empty file: this record was built for this key
    v1/records/<record>/      record.json, whose digest is the directory's name, and its files
    v1/locks/  v1/runs/  v1/scratch/  v1/trash/

A record is written in a scratch directory, published by a rename, and never changed. It does not
contain the build directory's path, so the build directory can be moved. The modification time of a
record's directory is when a run last used it.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from pytest_kernels.build.cache import layout
from pytest_kernels.build.digests import Digests, digest_bytes, digest_json, stamp
from pytest_kernels.findings import SetupError


@dataclass(frozen=True)
class Record:
    directory: Path
    data: Mapping[str, Any]


class Store:
    def __init__(self, directory: Path, digest: Digests) -> None:
        self.root = layout.root_of(directory)
        self._digest = digest

    def candidates(self, key: str) -> list[str]:
        """Names the records of a key, the most recently used first. Each has different inputs."""
        try:
            names = os.listdir(f"{self.root}/keys/{key}")  # noqa: PTH208 - called for every test
        except OSError:
            return []
        if len(names) > 1:
            names.sort(key=lambda name: -(stamp(self.root / "records" / name) or (0, 0))[1])
        return names

    def records(self) -> Iterator[Record]:
        return filter(None, (self.load(path.name) for path in self.root.glob("records/*")))

    def require(self) -> None:
        """Raises SetupError unless some run has built here."""
        directory = self.root.parent
        layout.require_no_foreign_files(directory)
        if (self.root / "records").is_dir():
            return
        if others := [path.parent.name for path in directory.glob("v[0-9]*/records")]:
            raise SetupError(
                f"{directory} has the format {max(others)}, but this release reads only"
                f" v{layout.FORMAT}; upgrade pytest-kernels"
            )
        raise SetupError(f"{directory} is not a build directory: nothing has been built there")

    def load(self, name: str) -> Record | None:
        """Reads a record, or returns None if it is missing or damaged."""
        directory = self.root / "records" / name
        try:
            content = (directory / "record.json").read_bytes()
        except OSError:
            return None
        if digest_bytes(content) != name:
            return None
        record = json.loads(content)
        intact = all(self._digest(directory / f) == known for f, known in record["files"].items())
        return Record(directory, record["data"]) if intact else None

    def publish(
        self, keys: Iterable[str], data: Mapping[str, Any], files: Iterable[Path], scratch: Path
    ) -> None:
        """Moves `files` into a new record."""
        unique = uuid.uuid4().hex
        staging = scratch / unique
        staging.mkdir()
        digests = {file.name: self._digest(file.rename(staging / file.name)) for file in files}
        # `unique` gives each record a new name, so it never has to replace a damaged copy.
        content = json.dumps({"unique": unique, "files": digests, "data": data}).encode()
        (staging / "record.json").write_bytes(content)
        name = digest_bytes(content)
        staging.rename(self.made("records") / name)
        for key in keys:
            (self.made(f"keys/{key}") / name).touch()

    def lock(self, name: str) -> BaseFileLock:
        """A lock between processes. The system releases it when its holder dies."""
        return FileLock(self.made("locks") / name)

    @contextlib.contextmanager
    def scratch(self, lock_name: str) -> Iterator[Path]:
        """Yields a temporary directory. The caller must hold the lock named `lock_name`."""
        parent = self.made("scratch")
        # Remove what a killed holder left. Its compiler may still be writing there, so the new
        # directory has a new name.
        for left in parent.glob(f"{lock_name}-*"):
            shutil.rmtree(left, ignore_errors=True)
        directory = parent / f"{lock_name}-{uuid.uuid4().hex[:8]}"
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def derived(self, record: Path, name: str, make: Callable[[], bytes]) -> bytes:
        key = digest_json(record.name, name)
        path = record / f"derived-{key}"
        if (content := _read_verified(path)) is not None:
            return content
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(self.lock(key))
            except OSError:
                return make()
            if (content := _read_verified(path)) is None:
                content = make()
                with contextlib.suppress(OSError):
                    path.write_bytes(digest_bytes(content).encode() + b"\n" + content)
            return content

    def made(self, name: str) -> Path:
        directory = self.root / name
        if not directory.is_dir():
            directory.mkdir(parents=True, exist_ok=True)
            layout.mark_as_cache(self.root)
        return directory


def _read_verified(path: Path) -> bytes | None:
    try:
        digest, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if digest == digest_bytes(content).encode() else None
