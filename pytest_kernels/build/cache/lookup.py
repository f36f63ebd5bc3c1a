"""Finds the stored record for a request, and checks that the record's inputs are unchanged."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_kernels.build import link_flags
from pytest_kernels.build.cache import by_content, compiler_identity, snapshot
from pytest_kernels.build.cache.leases import Lease
from pytest_kernels.build.cache.store import Record, Store
from pytest_kernels.build.digests import (
    Digests,
    Inputs,
    Stamp,
    digest_bytes,
    digest_json,
    join,
    stamp,
)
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
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Request
from pytest_kernels.findings import BuildError, SetupError


def build_version() -> tuple[str, str]:
    """Digests of our headers and of our build code, both of which affect every record."""
    return code_digest("include", pattern="*.h"), code_digest("build", "coverage", "cxx", "device")


def settings_of(request: Request) -> CompileSettings:
    flags = link_flags.split(request.flags).compiler if request.linked else request.flags
    return CompileSettings(request.arch, flags, request.folder)


def _where(settings: CompileSettings) -> tuple[object, ...]:
    # Only flags can name files relative to the folder.
    return settings.arch, settings.flags, settings.flags and str(settings.folder)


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
        self,
        directory: Path,
        toolchains: Sequence[Toolchain],
        run_id: str,
        timeout: float,
        compiles: bool,
        checks: bool,
        checkout: Path | None,
        probes: bool = False,
    ) -> None:
        self.digest = Digests()
        self.store = Store(directory, self.digest)
        self.timeout, self.checks, self.probes = timeout, checks, probes
        self._toolchains = {each.vendor: each for each in toolchains}
        self._run_id, self.compiles, self._checkout = run_id, compiles, checkout
        self._relative: dict[tuple[Path, Path], str] = {}
        self._compilers: dict[tuple[object, ...], tuple[Installation, str] | Exception] = {}
        self._checked: dict[tuple[str, Path], CheckedRecord] = {}
        self._stamps: dict[str, Stamp | None] = {}

    def toolchain(self, arch: str) -> Toolchain:
        return self._toolchains[vendor_of(arch)]

    def key(self, request: Request) -> str:
        what = request.entry, request.arch, request.flags, request.defines, request.symbols
        source = self._source(request.source, request.folder)
        linked = (self._source(each, request.folder) for each in request.linked)
        edited = ((name, digest_bytes(text)) for name, text in request.edited)
        # The key is part of the stored format: a later release must find what this one built.
        return digest_json(self.toolchain(request.arch).name, *source, what, *linked, *edited)

    def _source(self, source: Path, folder: Path) -> tuple[str, str | None]:
        if (source, folder) not in self._relative:
            # A generated source is the same wherever the build directory lies.
            is_generated = source.is_relative_to(self.store.root)
            name = source.name if is_generated else generate.relative(source, folder)
            self._relative[source, folder] = name
        # The digest distinguishes sources of the same name in different folders.
        return self._relative[source, folder], self.digest(source)

    def prelude_key(self, settings: CompileSettings, for_host: bool) -> str:
        # A precompiled header contains the paths of its sources, so the key includes our path.
        what = settings.arch, settings.flags, for_host
        return digest_json(self._version_digest, str(INCLUDE), *what)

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
        # Without a compiler to ask, this is how a change of the environment shows. A machine that
        # only runs tests need not set these variables.
        for name, known in record.data.get("flag_variables", {}).items():
            if os.environ.get(name, "").split() not in ([], known.split()):
                return f"${name} has changed"
        for name, known in record.data.get("environment_headers", {}).items():
            if (path := snapshot.in_search_path(name, folder)) and self.digest(path) != known:
                return f"{path} {'has changed' if known else 'has been added'}"
        return Inputs(**record.data["user"]).change(folder, self.digest)

    def compiler(self, settings: CompileSettings) -> tuple[Installation, str]:
        """Returns the compiler's installation, and a digest that covers it and its files."""
        which = _where(settings), compiler_identity.environment_digest()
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

    def installation(self, settings: CompileSettings) -> Installation:
        """Asks the compiler about itself, once in each run, without reading its files."""
        # Every build starts here. It must hold the lease before it takes any lock, because pruning
        # deletes the lock files when no run is live.
        _ = self._lease
        toolchain = self.toolchain(settings.arch)
        return compiler_identity.installation(
            self.store,
            digest_json(self._version_digest, toolchain.describe(), _where(settings)),
            f"{self._run_id} {platform.node()} {compiler_identity.environment_digest()}",
            lambda: toolchain.inspect(settings, self.timeout),
        )

    def by_content(
        self, key: str, make: Callable[[], Mapping[str, Any]], alias: str = ""
    ) -> tuple[Path | None, Mapping[str, Any]]:
        return by_content.record(self.store, self._lease, key, make, alias)

    def store_files(self, files: Mapping[str, bytes]) -> Path:
        """Keeps generated sources in the build directory, so that a finding can quote them."""
        digests = {name: digest_bytes(files[name]) for name in sorted(files)}
        key = digest_json("sources", digests)
        directory, _ = self.by_content(key, dict)
        if directory is None:
            raise SetupError(f"cannot write to build directory {self.store.root.parent}")
        for name, text in files.items():
            if self.digest(path := directory / name) != digests[name]:
                with self.store.lock(key):
                    if self.digest(path) != digests[name]:
                        path.parent.mkdir(parents=True, exist_ok=True)
                        path.write_bytes(text)
        return directory

    def stored_by_content(self, key: str) -> Mapping[str, Any] | None:
        # Taking the lease would create a build directory that does not exist.
        found = (
            by_content.find(self.store, self._lease, key) if self.store.candidates(key) else None
        )
        return found.data if found else None

    def own_files(self, request: Request, record: Record) -> list[str]:
        """The user's files that a build read. A generated source is one, but is in no snapshot."""
        names = list(record.data["user"]["digests"])
        if request.source.is_relative_to(self.store.root):
            names.append(generate.relative(request.source, request.folder))
        return names

    def user_files(self, job: CompileJob, dependencies: Iterable[str]) -> list[str]:
        return snapshot.user_files(job, dependencies, self.store.root)

    def snapshot(
        self,
        job: CompileJob,
        dependencies: Iterable[str],
        started: int,
        persistent: bool = True,
        libraries: Sequence[str] = (),
        flags: link_flags.SplitFlags | None = None,
        assembler_includes: Sequence[str] | None = None,
    ) -> dict[str, Any] | None:
        """Records the state of a build's inputs, for `find` to check later.

        Returns None if a file changed after `started`, which is a ctime as `stamp` gives it. A
        record that is not `persistent`, or whose inputs are not all known, is valid only in this
        run. `libraries` are the files that the linker read, given these `flags`.
        """
        folder, read = job.settings.folder, list(dependencies)
        taken = snapshot.take(
            job, read, started, self.store.root, self._checkout, self.digest, assembler_includes
        )
        if flags:
            taken = snapshot.with_libraries(
                taken, folder, libraries, flags, self.store.root, self.digest
            )
        inputs = {"user": taken.user, "system": taken.system}
        paths = {join(folder, name) for i in inputs.values() for name in (*i.digests, *i.found)}
        # `any` would stop early, and `_changed` must record the stamp of every file.
        if [path for path in paths if self._changed(path, started)]:
            return None
        return {
            **{part: vars(value) for part, value in inputs.items()},
            "system_stamps": self.digest.stamps(folder, taken.system.digests),
            "compiler": self.compiler(job.settings)[1],
            "environment_headers": taken.environment_headers,
            "flag_variables": job.installation.flag_variables,
            "unverifiable": taken.unverifiable,
            "run": None if persistent and not taken.unverifiable else self._run_id,
        }

    def _changed(self, path: str, started: int) -> bool:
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
        if self.checks and data.get("is_for_gpu_only"):
            return False
        if self.probes and "instances" in data and not data.get("is_for_coverage"):
            return False
        return not self.compiles or (
            data["compiler"] == self.compiler(settings)[1]
            and not Inputs(**data["system"]).change(
                settings.folder, self.digest, data.get("system_stamps")
            )
        )

    @cached_property
    def _lease(self) -> Lease:
        return Lease(self.store)

    def _inspect(self, settings: CompileSettings) -> tuple[Installation, str]:
        tools = self.installation(settings)
        files = compiler_identity.files_digest(self.store, self._lease, tools, self.digest)
        return tools, digest_json(self._version_digest, tools.version, tools.options, files)

    @cached_property
    def _version_digest(self) -> str:
        return digest_json(build_version())
