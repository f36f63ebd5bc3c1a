"""Finds the stored record for a request, and checks that the record's inputs are unchanged."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_kernels.build.cache.leases import Lease
from pytest_kernels.build.cache.store import Record, Store
from pytest_kernels.build.digests import Digests, Inputs, Stamp, digest_json, stamp
from pytest_kernels.build.toolchain import (
    INCLUDE,
    CompileJob,
    CompilerDied,
    CompileSettings,
    Installation,
    Toolchain,
)
from pytest_kernels.build.translation_unit import generate
from pytest_kernels.code_digest import code_digest
from pytest_kernels.cxx.scan import scan
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError, SetupError


def build_version() -> tuple[str, str]:
    """Digests of our headers and of our build code, both of which affect every record."""
    return code_digest("include", pattern="*.h"), code_digest("build", "cxx", "device")


def settings_of(request: Request) -> CompileSettings:
    return CompileSettings(request.arch, request.flags, request.folder)


@dataclass(frozen=True)
class CheckedRecord(Record):
    """A record, and whether its inputs were unchanged when it was checked."""

    is_valid: bool
    watched: tuple[tuple[str, Stamp | None], ...]

    def is_untouched(self) -> bool:
        """Whether the user's files and the record have kept their stamps since the check."""
        return all(stamp(file) == known for file, known in self.watched)


class Cache:
    """Finds valid records. If `compiles` is false, those of any compiler or release are valid."""

    def __init__(
        self, directory: Path, toolchain: Toolchain, run_id: str, timeout: float, compiles: bool
    ) -> None:
        self.digest = Digests()
        self.store = Store(directory, self.digest)
        self.toolchain, self.timeout = toolchain, timeout
        self._run_id, self._compiles = run_id, compiles
        self._relative: dict[tuple[Path, Path], str] = {}
        self._compilers: dict[
            tuple[str, tuple[str, ...]], tuple[Installation, str] | Exception
        ] = {}
        self._checked: dict[tuple[str, Path], CheckedRecord] = {}
        self._stamps: dict[Path, Stamp | None] = {}

    def key(self, request: Request) -> str:
        place = request.source, request.folder
        if place not in self._relative:
            self._relative[place] = generate.relative(*place)
        what = request.entry, request.arch, request.flags, request.defines, request.symbols
        # The source's digest distinguishes sources of the same name in different folders.
        source = self._relative[place], self.digest(request.source)
        # The key is part of the stored format: a later release must find what this one built.
        return digest_json(self.toolchain.name, *source, what)

    def prelude_key(self, settings: CompileSettings) -> str:
        # A precompiled header contains the paths of its sources, so the key includes our path.
        return digest_json(self._version_digest, str(INCLUDE), settings.arch, settings.flags)

    def find(
        self, key: str, settings: CompileSettings, afresh: bool = False
    ) -> CheckedRecord | None:
        """Finds a valid record. Unless `afresh`, system headers are checked once a run."""
        for name in self.store.candidates(key):
            checked = self._checked.get((name, settings.folder))
            if afresh or checked is None or not checked.is_untouched():
                checked = self._checked[name, settings.folder] = self._check(name, settings)
            if checked.is_valid:
                return checked
        return None

    def _check(self, name: str, settings: CompileSettings) -> CheckedRecord:
        record = self.store.load(name)
        if record is None:
            return CheckedRecord(self.store.root, {}, is_valid=False, watched=())
        files = [settings.folder / file for file in record.data["user"]["digests"]]
        files.append(record.directory / "record.json")
        watched = tuple((str(file), stamp(file)) for file in files)
        is_valid = self._is_valid(record, settings) and self._lease.take(record.directory)
        # Every record has a long list of system headers. It is needed later only for a precompiled
        # header, so the others drop it to save memory.
        dropped = ("system",) if "instances" in record.data else ()
        data = {part: value for part, value in record.data.items() if part not in dropped}
        return CheckedRecord(record.directory, data, is_valid, watched)

    def user_change(self, record: Record, folder: Path) -> str | None:
        return Inputs(**record.data["user"]).change(folder, self.digest)

    def compiler(self, settings: CompileSettings) -> tuple[Installation, str]:
        """Returns the compiler's installation, and a digest that covers it and its files."""
        which = settings.arch, settings.flags
        if which not in self._compilers:
            try:
                self._compilers[which] = self._inspect(settings)
            except (BuildError, SetupError) as error:
                self._compilers[which] = error
            except CompilerDied as death:
                self._compilers[which] = BuildError(str(death))
        found = self._compilers[which]
        if isinstance(found, Exception):
            raise type(found)(*found.args)
        return found

    def user_files(self, job: CompileJob, dependencies: Iterable[str]) -> list[str]:
        others = (*job.installation.system_dirs, str(INCLUDE), str(self.store.root))
        prefixes = tuple({f"{form}/" for d in others for form in (d, os.path.normpath(d))})
        return [name for name in dependencies if not name.startswith(prefixes)]

    def snapshot(
        self, job: CompileJob, dependencies: Iterable[str], started: int, persistent: bool = True
    ) -> dict[str, Any] | None:
        """Records the state of a build's inputs, for `find` to check later.

        Returns None if a file changed after `started`, which is a ctime as `stamp` gives it. A
        record that is not `persistent` is valid only in this run.
        """
        folder, tools = job.settings.folder, job.installation
        ours = (f"{INCLUDE}/", f"{self.store.root}/")
        files = [name for name in dict.fromkeys(dependencies) if not name.startswith(ours)]
        user = self.user_files(job, files)
        system = sorted(set(files) - set(user))
        # A new file also changes the build if it appears where the compiler looked for a header.
        names = set(scan(folder / name for name in user).includes)
        for directory in {*tools.user_dirs, *tools.system_dirs}:
            for prefix in {f"{directory}/", f"{os.path.normpath(directory)}/"}:
                names |= {name.removeprefix(prefix) for name in files if name.startswith(prefix)}
        user_dirs = [*tools.user_dirs, *(str(Path(name).parent) for name in user)]
        user += [flag[1:] for flag in job.settings.flags if flag.startswith("@")]
        inputs = {
            "user": Inputs.record(folder, user, user_dirs, names, self.digest),
            "system": Inputs.record(folder, system, tools.system_dirs, names, self.digest),
        }
        paths = {folder / name for i in inputs.values() for name in (*i.digests, *i.found)}
        # `any` would stop early, and `_changed` must record the stamp of every file.
        if [path for path in paths if self._changed(path, started)]:
            return None
        return {
            **{part: asdict(value) for part, value in inputs.items()},
            "compiler": self.compiler(job.settings)[1],
            "run": None if persistent else self._run_id,
        }

    def _changed(self, path: Path, started: int) -> bool:
        now = stamp(path)
        if now is not None and now[0] < started:
            return False
        # A file server's clock may be ahead, so a file with a later time still counts as unchanged
        # if it has the stamp that it had at the last check.
        before, self._stamps[path] = self._stamps.get(path, ()), now
        return now != before

    def close(self) -> None:
        if lease := vars(self).pop("_lease", None):
            lease.end()

    def _is_valid(self, record: Record, settings: CompileSettings) -> bool:
        data = record.data
        if data["run"] not in (None, self._run_id) or self.user_change(record, settings.folder):
            return False
        return not self._compiles or (
            data["compiler"] == self.compiler(settings)[1]
            and not Inputs(**data["system"]).change(settings.folder, self.digest)
        )

    @cached_property
    def _lease(self) -> Lease:
        return Lease(self.store)

    def _inspect(self, settings: CompileSettings) -> tuple[Installation, str]:
        fingerprint = self.toolchain.fingerprint(self.digest)
        # Every build starts here. It must hold the lease before it takes any lock, because pruning
        # deletes the lock files when no run is live.
        lease = self._lease
        key = digest_json(self._version_digest, fingerprint, settings.arch, settings.flags)
        if known := self._inspected(key, lease):
            return known
        try:
            lock = self.store.lock(key).acquire()
        except OSError:
            # A read-only directory is still usable if this same compiler filled it.
            return self._identify(settings)
        with lock, self.store.scratch(key) as scratch:
            if known := self._inspected(key, lease):
                return known
            tools, identity = self._identify(settings)
            stamps = digest_json([stamp(file) for file in tools.files])
            data = {"installation": asdict(tools), "identity": identity, "stamps": stamps}
            self.store.publish([key], data, [], scratch)
            return tools, identity

    def _identify(self, settings: CompileSettings) -> tuple[Installation, str]:
        tools = self.toolchain.inspect(settings, self.timeout)
        digests = [self.digest(file) for file in tools.files]
        return tools, digest_json(self._version_digest, tools.version, tools.options, digests)

    def _inspected(self, key: str, lease: Lease) -> tuple[Installation, str] | None:
        """Returns a stored inspection of the compiler, if the compiler's files are unchanged.

        It compares their stamps, since the files are too large for every worker to read.
        """
        for record in filter(None, map(self.store.load, self.store.candidates(key))):
            tools = Installation(**record.data["installation"])
            if record.data["stamps"] == digest_json([stamp(file) for file in tools.files]):
                lease.take(record.directory)
                return tools, record.data["identity"]
        return None

    @cached_property
    def _version_digest(self) -> str:
        return digest_json(self.toolchain.name, build_version())
