"""When a stored record answers a request: the keys, and the checks on what it was made from."""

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
    """Our headers and the code that builds shape every record."""
    return code_digest("include", pattern="*.h"), code_digest("build", "cxx", "device")


def settings_of(request: Request) -> CompileSettings:
    return CompileSettings(request.arch, request.flags, request.folder)


@dataclass(frozen=True)
class CheckedRecord(Record):
    """A record, and whether its inputs were unchanged when it was checked."""

    holds: bool
    watched: tuple[tuple[str, Stamp | None], ...]

    def stands(self) -> bool:
        """Whether none of the user's files has been touched since."""
        return all(stamp(file) == known for file, known in self.watched)


class Cache:
    """Unless it `compiles`, it takes records from whichever compiler and release made them."""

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
        # The content tells apart sources of one name in different folders.
        source = self._relative[place], self.digest(request.source)
        # Part of the format: a later release must find what this one built.
        return digest_json(self.toolchain.name, *source, what)

    def prelude_key(self, settings: CompileSettings) -> str:
        # A precompiled header holds the paths of its sources.
        return digest_json(self._ours, str(INCLUDE), settings.arch, settings.flags)

    def find(
        self, key: str, settings: CompileSettings, afresh: bool = False
    ) -> CheckedRecord | None:
        """A record that holds. Unless `afresh`, system headers are checked once a run."""
        for name in self.store.candidates(key):
            checked = self._checked.get((name, settings.folder))
            if afresh or checked is None or not checked.stands():
                checked = self._checked[name, settings.folder] = self._check(name, settings)
            if checked.holds:
                return checked
        return None

    def _check(self, name: str, settings: CompileSettings) -> CheckedRecord:
        record = self.store.load(name)
        if record is None:
            return CheckedRecord(self.store.root, {}, holds=False, watched=())
        files = [settings.folder / file for file in record.data["user"]["digests"]]
        files.append(record.directory / "record.json")
        watched = tuple((str(file), stamp(file)) for file in files)
        holds = self._holds(record, settings) and self._lease.take(record.directory)
        # Every record repeats a long list of system headers, which only a prelude's user needs.
        dropped = ("system",) if "instances" in record.data else ()
        data = {part: value for part, value in record.data.items() if part not in dropped}
        return CheckedRecord(record.directory, data, holds, watched)

    def user_change(self, record: Record, folder: Path) -> str | None:
        return Inputs(**record.data["user"]).change(folder, self.digest)

    def compiler(self, settings: CompileSettings) -> tuple[Installation, str]:
        """What the compiler says of itself, and a digest of that and of its files."""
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
        self, job: CompileJob, dependencies: Iterable[str], started: int, lasting: bool = True
    ) -> dict[str, Any] | None:
        """What `find` will check, or None if a file changed after `started`, a time of `stamp`.

        A record that is not `lasting` answers only in this run.
        """
        folder, tools = job.settings.folder, job.installation
        ours = (f"{INCLUDE}/", f"{self.store.root}/")
        files = [name for name in dict.fromkeys(dependencies) if not name.startswith(ours)]
        user = self.user_files(job, files)
        system = sorted(set(files) - set(user))
        # A file that appears where a header was looked for, in vain, changes the build too.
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
        # Not `any`: each file's stamp must be noted.
        if [path for path in paths if self._changed(path, started)]:
            return None
        return {
            **{part: asdict(value) for part, value in inputs.items()},
            "compiler": self.compiler(job.settings)[1],
            "run": None if lasting else self._run_id,
        }

    def _changed(self, path: Path, started: int) -> bool:
        now = stamp(path)
        if now is not None and now[0] < started:
            return False
        # A file server's clock may be ahead; then a file is unchanged if it is as last seen.
        before, self._stamps[path] = self._stamps.get(path, ()), now
        return now != before

    def close(self) -> None:
        if lease := vars(self).pop("_lease", None):
            lease.end()

    def _holds(self, record: Record, settings: CompileSettings) -> bool:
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
        # Every build begins here, and needs the lease before it takes a lock.
        lease = self._lease
        key = digest_json(self._ours, fingerprint, settings.arch, settings.flags)
        if known := self._inspected(key, lease):
            return known
        try:
            lock = self.store.lock(key).acquire()
        except OSError:
            # A read-only directory can still answer, if this is the compiler that filled it.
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
        return tools, digest_json(self._ours, tools.version, tools.options, digests)

    def _inspected(self, key: str, lease: Lease) -> tuple[Installation, str] | None:
        """A compiler's files are too large to read in every worker, so these go by stamps."""
        for record in filter(None, map(self.store.load, self.store.candidates(key))):
            tools = Installation(**record.data["installation"])
            if record.data["stamps"] == digest_json([stamp(file) for file in tools.files]):
                lease.take(record.directory)
                return tools, record.data["identity"]
        return None

    @cached_property
    def _ours(self) -> str:
        return digest_json(self.toolchain.name, build_version())
