"""Gives each request its instance: from the cache, from another worker, or from the compiler."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.build import batches, instance_json, program_json
from pytest_kernels.build.batches import Batch, BatchProgress
from pytest_kernels.build.cache import compiler_slots
from pytest_kernels.build.cache.explain_miss import MissExplainer
from pytest_kernels.build.cache.lookup import Cache, CheckedRecord, settings_of
from pytest_kernels.build.digests import digest_json
from pytest_kernels.build.locks import first_free
from pytest_kernels.build.portable_flags import portable_flags
from pytest_kernels.build.toolchain import Toolchain
from pytest_kernels.cpu_share import cores
from pytest_kernels.cxx.find import is_machine_code
from pytest_kernels.device.archs import vendor_of
from pytest_kernels.device.instance import Instance, Request
from pytest_kernels.device.program import LINKER_INPUT, BuiltProgram, HostFunction, ProgramRequest
from pytest_kernels.findings import BuildError, SetupError, suggest

if TYPE_CHECKING:
    from pytest_kernels.coverage.recorder import Recorder
    from pytest_kernels.cxx.syntax import Node

_POLL_SECONDS = 0.1
# The most times that an instance is built if each build is already out of date when it ends.
_ATTEMPTS = 3

Built = Instance | BuiltProgram | HostFunction


@dataclass
class Statistics:
    """The keys of the instances that this process built, and of those that it reused.

    An instance that another worker built counts as `reused` here, so subtract those when merging.
    """

    built: set[str] = field(default_factory=set)
    reused: set[str] = field(default_factory=set)
    seconds: float = 0


class Builder:
    """Builds instances, or takes them from the build directory.

    Each request is built by the one of `toolchains` that serves its architecture's vendor.
    The workers of one run share a `run_id`, and so share the errors that are cached for that run
    only. `timeout` limits each run of a compiler, in seconds. If `compiles` is false, no compiler
    is needed. `workers` is the number of builders that share the plan. Paths in flags are made
    relative if they are within `checkout`. `on_progress` is called with a `BatchProgress` when a
    batch starts compiling and when it ends. Whatever may compile, or wait for another process to
    compile, runs inside the context `while_building()`. Only the emulator needs the checked build,
    which is left out if `checks` is false. If `coverage` is given, each build gets probes too, and
    is added to it.
    """

    def __init__(
        self,
        directory: Path,
        *toolchains: Toolchain,
        run_id: str | None = None,
        timeout: float = 600,
        compiles: bool = True,
        checks: bool = True,
        workers: int = 1,
        checkout: Path | None = None,
        on_progress: Callable[[BatchProgress], None] | None = None,
        while_building: Callable[[], AbstractContextManager[None]] = nullcontext,
        coverage: Recorder | None = None,
    ) -> None:
        self.statistics, self.coverage = Statistics(), coverage
        self._directory, self._compiles = directory, compiles
        self._workers, self._checkout = workers, checkout
        self._on_progress = on_progress or (lambda progress: None)
        self._while_building = while_building
        run_id, probes = run_id or uuid.uuid4().hex, coverage is not None
        self._cache = Cache(
            directory, toolchains, run_id, timeout, compiles, checks, checkout, probes
        )
        self._miss_explainer = MissExplainer(self._cache)
        self._batch_of: dict[Request, Batch] = {}
        # The planned batches that may not be built yet, by their `id`.
        self._open: dict[int, Batch] = {}
        self._results: dict[Request, tuple[Built | BuildError, CheckedRecord]] = {}

    @property
    def cache(self) -> Cache:
        return self._cache

    def plan(self, requests: Iterable[Request]) -> list[Batch]:
        """Batches the instances that will be needed, so that a source's are compiled together."""
        new = (request for request in map(self.portable, requests) if request not in self._batch_of)
        planned = batches.split(new, min(self._workers, cores()))
        for batch in planned:
            self._batch_of |= dict.fromkeys(batch, batch)
            self._open[id(batch)] = batch
        return planned

    def forget_plan(self) -> None:
        self._batch_of.clear()
        self._open.clear()

    def require_prebuilt(self) -> None:
        self._cache.store.require()

    def portable(self, request: Request) -> Request:
        """Returns the request as it is built and stored: with relative paths in its flags."""
        if not (request.flags and self._checkout):
            return request
        flags = portable_flags(request.flags, request.folder, self._checkout, bool(request.linked))
        return replace(request, flags=flags)

    def inputs(self) -> set[str]:
        """The user's files and the compiler's files that the requested instances depend on."""
        checked_records = {
            id(known[1]): (request, known[1]) for request, known in self._results.items()
        }
        files: set[Path] = set()
        for request, checked in checked_records.values():
            names = [*checked.data["user"]["digests"]]
            names += self._cache.compiler(settings_of(request))[0].files
            files.update(request.folder / name for name in names)
        return set(map(os.path.realpath, files))

    def project_files(self, request: Request) -> list[str]:
        """The project's files that a build reads, as the compiler names them from its folder."""
        names = self._cache.own_files(request, self._known(request)[1])
        return [
            name
            for name in names
            if not LINKER_INPUT.fullmatch(name) and (request.folder / name).is_file()
        ]

    def get(self, request: Request) -> Instance:
        """Returns the instance, and builds it if necessary.

        Raises BuildError if it does not compile, and SetupError if the compiler or the build
        directory is unusable.
        """
        instance = self.built(request)
        assert isinstance(instance, Instance)
        return instance

    def program(self, request: ProgramRequest) -> BuiltProgram:
        """Like `get`, for an executable."""
        program = self.built(request.as_request())
        assert isinstance(program, BuiltProgram)
        return program

    def function(self, request: Request) -> HostFunction:
        """Like `get`, for a host function."""
        function = self.built(request)
        assert isinstance(function, HostFunction)
        return function

    def built(self, request: Request) -> Built:
        """Like `get`, for any request."""
        result = self._known(request)[0]
        if isinstance(result, BuildError):
            raise BuildError(*result.args)
        return result

    def _known(self, request: Request) -> tuple[Built | BuildError, CheckedRecord]:
        known = self._results.get(request)
        if known is None or not known[1].is_untouched():
            with self._while_building():
                known = self._results[request] = self._result(self.portable(request))
        return known

    def stored(self, request: Request) -> Built | None:
        """The instance, if it is built already."""
        request = self.portable(request)
        found = self._find(request) if request.source.is_file() else None
        result = found and _read(request, found[1], found[0])
        return None if isinstance(result, BuildError) else result

    def derived(self, instance: Instance, name: str, make: Callable[[], bytes]) -> bytes:
        """Caches the result of `make` under `name`. All the instances of a batch share it."""
        with self._while_building():
            return self._cache.store.derived(instance.code_object.parent, name, make)

    def device_functions(self, request: Request) -> list[Node]:
        """The syntax tree of each of the user's device functions. Raises like `get`."""
        from pytest_kernels.build.syntax_reading import SyntaxReading
        from pytest_kernels.cxx import syntax

        self.built(request)
        store, directory = self._cache.store, self._results[request][1].directory

        def read() -> bytes:
            name, record = digest_json(directory.name, "reading"), store.load(directory.name)
            if record is None:
                raise BuildError(f"the build of {request.title} was removed while it was in use")
            with store.lock(name), store.scratch(name) as scratch:
                reading = SyntaxReading(self._cache, self.portable(request), record, scratch)
                return syntax.to_bytes(reading.functions())

        with self._while_building():
            return syntax.from_bytes(store.derived(directory, "syntax", read))

    def close(self) -> None:
        """Ends the lease, so that the records that this builder used may be pruned."""
        self._cache.close()

    def _result(self, request: Request) -> tuple[Built | BuildError, CheckedRecord]:
        _require_source(request)
        try:
            key, record = self._find(request) or self._obtain(request)
        except OSError as error:
            problem = f"cannot write to build directory {self._directory}: {error.strerror}"
            raise SetupError(problem) from None
        result = _read(request, record, key)
        if not isinstance(result, BuildError) and key not in self.statistics.built:
            self.statistics.reused.add(key)
        if self.coverage and not isinstance(result, BuildError):
            self.coverage.add_build(result.library if isinstance(result, HostFunction) else result)
        return result, record

    def _find(self, request: Request) -> tuple[str, CheckedRecord] | None:
        key = self._cache.key(request)
        record = self._cache.find(key, settings_of(request))
        return (key, record) if record else None

    def _obtain(self, request: Request) -> tuple[str, CheckedRecord]:
        if not self._compiles:
            # This is not a BuildError, because an `xfail` or a `pytest.raises` might accept that.
            raise SetupError(self._miss_explainer.explain(request))
        self._cache.compiler(settings_of(request))
        batch = self._batch_of.get(request) or batches.unplanned(request, self._batch_of)
        attempts = 0
        while (found := self._find(request)) is None:
            if attempts == _ATTEMPTS:
                raise BuildError(
                    f"{request.source.name} or its headers keep changing during the build"
                )
            with compiler_slots.slot(self._cache.store) as slot:
                if slot is not None and self._build(batch):
                    attempts += 1
                    continue
                if slot is not None and self._build_another():
                    continue
            time.sleep(_POLL_SECONDS)
        return found

    def _build_another(self) -> bool:
        for batch in list(self._open.values()):
            try:
                if self._build(batch):
                    return True
            except BuildError:
                # The tests of that batch will get the same error, and report it.
                self._open.pop(id(batch), None)
        return False

    def _build(self, batch: Batch) -> bool:
        """Builds the batch's missing instances. Returns False if another process has its lock."""
        # These are slow to import, and `pytest-kernels run` seldom needs them.
        from pytest_kernels.build.compilation import Compilation
        from pytest_kernels.build.host_compilation import HostCompilation
        from pytest_kernels.build.machine_code import MachineCodeCompilation

        _require_source(batch[0])
        compilation = MachineCodeCompilation if is_machine_code(batch[0].source) else Compilation
        if batch[0].linked:
            compilation = HostCompilation
        store, name = self._cache.store, digest_json(*map(self._cache.key, batch))
        with first_free([store.lock(name)]) as locked:
            if locked is None:
                return False
            if missing := [request for request in batch if self._find(request) is None]:
                started = time.perf_counter()
                progress = BatchProgress(name, missing[0].source.name, len(missing), False)
                self._on_progress(progress)
                try:
                    with store.scratch(name) as scratch:
                        compilation(self._cache, missing, scratch).run()
                finally:
                    self._on_progress(progress._replace(finished=True))
                self.statistics.seconds += time.perf_counter() - started
                for key, record in filter(None, map(self._find, missing)):
                    if "error" not in record.data["instances"][key]:
                        self.statistics.built.add(key)
        self._open.pop(id(batch), None)
        return True


def _read(request: Request, record: CheckedRecord, key: str) -> Built | BuildError:
    return (program_json.built if request.linked else instance_json.instance)(request, record, key)


def _require_source(request: Request) -> None:
    for source in request.linked or [request.source]:
        if not source.is_file():
            siblings = source.parent.glob(f"*{source.suffix}") if source.suffix else ()
            near = suggest(source.name, (path.name for path in siblings))
            raise BuildError(f"there is no source file {source}{near}")
        if is_machine_code(source) and request.linked:
            raise BuildError(
                f"{source.name} is device code alone, so it cannot be linked with host code; name"
                " its kernel with `entry`, or have the host code load it with `hipModuleLoad`"
            )
        if is_machine_code(source) and vendor_of(request.arch) != "amd":
            raise BuildError(
                f"{source.name} is AMD machine code, which cannot run on {request.arch}; choose"
                ' an AMD target with --kernel-arch, or give its spec archs=["gfx*"]'
            )
