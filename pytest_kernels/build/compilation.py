"""Compiles a batch, and stores a record for each instance: its build or its own error."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_kernels.build import instance_json
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.cache.lookup import Cache, settings_of
from pytest_kernels.build.dialects import dialects
from pytest_kernels.build.digests import stamp
from pytest_kernels.build.link_flags import SplitFlags
from pytest_kernels.build.toolchain import (
    Binary,
    Checked,
    CompileJob,
    CompilerDied,
    CompilerHung,
    Translation,
    TranslationUnit,
)
from pytest_kernels.build.translation_unit import errors, generate
from pytest_kernels.cxx.scan import likely_files, scan
from pytest_kernels.device.instance import Probed, Request
from pytest_kernels.findings import BuildError

# The most times that a translation unit is compiled if its files keep changing meanwhile.
_ATTEMPTS = 4

Results = dict[int, dict[str, Any]]


@dataclass(frozen=True)
class CompilerRun:
    """What came of compiling a batch once, and the files that it read besides those it lists."""

    translation: Translation
    prelude_files: Sequence[str] = ()
    checked: Sequence[Checked] = ()
    libraries: Sequence[str] = ()
    link_flags: SplitFlags | None = None
    # For machine code, the names in its `.include` and `.incbin` directives.
    assembler_includes: Sequence[str] | None = None
    probed: Probed | None = None


@dataclass(frozen=True)
class FrontEndResult:
    """The front end's result. `origin` is the snapshot of its inputs that the cache checks."""

    translation: Translation
    origin: Mapping[str, Any]
    traced: Sequence[errors.TracedDiagnostic]
    checked: Sequence[Checked]
    probed: Probed | None

    @property
    def errors(self) -> list[errors.TracedDiagnostic]:
        return [item for item in self.traced if item.diagnostic.severity == "error"]


class Compilation:
    """The compilation of one batch. The caller must hold the batch's lock and a compiler slot."""

    def __init__(self, cache: Cache, requests: Sequence[Request], scratch: Path) -> None:
        self._cache, self._requests, self._source = cache, list(requests), requests[0].source
        settings = settings_of(requests[0])
        self._toolchain = cache.toolchain(settings.arch)
        self._job = CompileJob(settings, cache.compiler(settings)[0], scratch, cache.timeout)
        search = [settings.folder / name for name in self._job.installation.user_dirs]
        # The user's files that each source includes, as far as they are known.
        self._files = {
            source: likely_files(source, search) for source in (self._source, *requests[0].linked)
        }
        # How many of `generate.OPAQUE` are defined.
        self._opaque = 0
        self._managed: set[str] = set()
        self._source_compiles = False
        self._dialects = dialects(requests[0])
        # Whether the current attempt compiles plain CUDA.
        self._is_cuda = self._dialects[0]

    def run(self) -> None:
        try:
            self._compile(self._requests, retried=False)
        except BuildError as error:
            found = self._cache.find
            left = [r for r in self._requests if not found(self._cache.key(r), self._job.settings)]
            self._fail_for_this_run(left, str(error))

    def _compile(self, requests: list[Request], retried: bool) -> None:
        try:
            recorded = self._attempt(requests)
        except CompilerDied as death:
            # A mutant that hangs the compiler gets no verdict whichever instance is to blame, and
            # halving would wait out the limit again for each part.
            if len(requests) == 1 or (requests[0].edited and isinstance(death, CompilerHung)):
                self._fail_for_this_run(requests, str(death))
                return
            self._require_source_to_compile()
            recorded = set()
        left = [request for number, request in enumerate(requests) if number not in recorded]
        # Each attempt may reveal only one more bad instance, so the rest are halved to bound the
        # number of attempts.
        middle = len(left) // 2 if retried or not recorded else 0
        for part in filter(None, (left[:middle], left[middle:])):
            self._compile(part, retried=True)

    def _require_source_to_compile(self) -> None:
        """Raises BuildError if the compiler dies on the source alone, since halving cannot help."""
        try:
            if not self._source_compiles:
                self._translate([])
        except CompilerDied as death:
            raise BuildError(str(death)) from None
        self._source_compiles = True

    def _attempt(self, requests: list[Request]) -> set[int]:
        """Compiles the requests together. Returns the indices of those that now have a record."""
        front = self._translate(requests)
        if not front.errors and front.translation.output:
            return self._assemble(requests, front, front.translation.output)
        rejected = errors.rejected_symbols(requests, (e.diagnostic for e in front.errors))
        if rejected - self._managed:
            # Only this error tells that a symbol may be `__managed__`. If it is not, the next
            # attempt says what is wrong with it.
            self._managed |= rejected
            return self._attempt(requests)
        if self._opaque < len(generate.OPAQUE) and any(
            errors.is_in_our_headers(e.diagnostic) for e in front.errors
        ):
            # A struct whose members cannot be listed must not fail its kernel. That kernel is
            # compiled alone with opaque structs, so the other kernels keep their struct members.
            if len(requests) > 1:
                return set()
            self._opaque += 1
            try:
                return self._attempt(requests)
            finally:
                self._opaque -= 1
        failures = self._failures(requests, front)
        self._publish(requests, front.origin, {n: {"error": text} for n, text in failures.items()})
        return set(failures)

    def _failures(self, requests: list[Request], front: FrontEndResult) -> dict[int, str]:
        found, files = front.errors, self._all_files()
        if len(requests) == 1:
            return {0: errors.explain(requests[0], [e.diagnostic for e in found], files)}
        if not self._source_compiles and any(error.entry is None for error in found):
            if common := [error.diagnostic for error in self._translate([]).errors]:
                return {n: errors.explain(r, common, files) for n, r in enumerate(requests)}
            self._source_compiles = True
        failures = {}
        for number, request in enumerate(requests):
            own = [e.diagnostic for e in found if e.entry == number]
            if own:
                failures[number] = errors.explain(request, own, files)
        return failures

    def _assemble(
        self, requests: list[Request], front: FrontEndResult, translated: Path
    ) -> set[int]:
        binary = self._toolchain.assemble(self._job, translated, len(requests))
        results = _describe(requests, binary, self._all_files())
        (checked,) = front.checked or [Checked()]
        files = {
            "code_object": binary.code_object,
            "bitcode": binary.bitcode,
            "ir": binary.ir,
            "checked_ir": checked.ir,
        }
        data = {part: file and file.name for part, file in files.items()}
        data["checks_problem"] = checked.problem
        self._publish(
            requests, front.origin, results, data, filter(None, files.values()), front.probed
        )
        return set(results)

    def _translate(self, requests: Sequence[Request]) -> FrontEndResult:
        results = []
        for is_cuda in self._dialects:
            self._is_cuda = is_cuda
            results.append(self._translate_in_dialect(requests))
            if not results[-1].errors:
                break
        return min(results, key=lambda result: len(result.errors))

    def _translate_in_dialect(self, requests: Sequence[Request]) -> FrontEndResult:
        for _ in range(_ATTEMPTS):
            started = self._now()
            if (run := self._run_compiler(requests)) is None:
                continue
            listed, diagnostics = run.translation.dependencies, run.translation.diagnostics
            diagnostics = (*errors.overridden_defines(diagnostics), *diagnostics)
            # An error that cites no source file may be caused by the machine, so it is cached for
            # this run only.
            persistent = listed is not None and all(
                d.file for d in diagnostics if d.severity == "error"
            )
            files = [*(listed or map(str, self._all_files())), *run.prelude_files]
            origin = self._cache.snapshot(
                self._job,
                files,
                started,
                persistent,
                run.libraries,
                run.link_flags,
                run.assembler_includes,
            )
            if origin:
                traced = list(errors.attribute(diagnostics))
                return FrontEndResult(run.translation, origin, traced, run.checked, run.probed)
        raise BuildError("the source or its headers kept changing during compilation")

    def _run_compiler(self, requests: Sequence[Request]) -> CompilerRun | None:
        """Returns None if the files that the compiler read call for another head."""
        job, cache = self._job, self._cache
        head = self._head(requests, self._source)
        written, its_files = self._write_unit(head, self._source, requests)
        written = replace(written, edited=dict(self._requests[0].edited))
        translation = self._toolchain.translate(job, written)
        self._note_files(self._source, translation)
        if self._head(requests, self._source) != head:
            return None
        # This reads the same files, so it comes before the test that they have not changed.
        is_checked = cache.checks and requests and translation.output
        checked = [self._toolchain.add_checks(job, written)] if is_checked else []
        probed = self._add_probes([(job, written)], translation, its_files) if is_checked else None
        return CompilerRun(translation, its_files, checked, probed=probed)

    def _write_unit(
        self, head: generate.Head, source: Path, requests: Sequence[Request]
    ) -> tuple[TranslationUnit, list[str]]:
        """Returns a unit of device code, and the files in its precompiled header."""
        prelude, its_files = self._prelude() if head.starts_with_prelude else (None, [])
        return generate.write(self._job, head, source, requests, prelude, self._managed), its_files

    def _add_probes(
        self,
        units: Sequence[tuple[CompileJob, TranslationUnit]],
        translation: Translation,
        prelude_files: Sequence[str],
    ) -> Probed | None:
        if not self._cache.probes:
            return None
        # These are slow to import, and only a run that measures coverage needs them.
        from pytest_kernels.build.probed import add_probes
        from pytest_kernels.build.user_code import UserCode

        read = translation.dependencies or ()
        code = UserCode(self._job, read, self._cache.user_files(self._job, read))
        return add_probes(self._toolchain, units, code, prelude_files)

    def _note_files(self, source: Path, translation: Translation) -> None:
        if translation.dependencies is not None:
            names = self._cache.user_files(self._job, translation.dependencies)
            self._files[source] = [self._job.settings.folder / name for name in names]

    def _all_files(self) -> list[Path]:
        return list(dict.fromkeys(file for files in self._files.values() for file in files))

    def _head(self, requests: Sequence[Request], source: Path) -> generate.Head:
        # A translation unit with no entries still needs the batch's defines.
        requests = requests or [replace(self._requests[0], entry="")]
        if self._is_cuda and source != self._source:
            requests = [replace(requests[0], entry="")]
        write = generate.cuda_head if self._is_cuda else generate.head
        return write(
            self._job, requests, scan(self._files[source]), generate.OPAQUE[: self._opaque]
        )

    def _prelude(self, for_host: bool = False) -> tuple[Path | None, list[str]]:
        """Returns the precompiled header, built if necessary, and the files that it includes."""
        cache, settings = self._cache, self._job.settings
        key = cache.prelude_key(settings, for_host)
        if (record := cache.find(key, settings, afresh=True)) is None:
            with cache.store.lock(key), cache.store.scratch(key) as scratch:
                if not cache.find(key, settings):
                    self._precompile(key, replace(self._job, scratch=scratch), for_host)
            record = cache.find(key, settings)
        if record is None:
            return None, []
        files = [*record.data["user"]["digests"], *record.data["system"]["digests"]]
        return record.directory / record.data["header"], files

    def _precompile(self, key: str, job: CompileJob, for_host: bool) -> None:
        started = self._now()
        made = self._toolchain.precompile(job, generate.PRELUDE, for_host)
        if made and made.output and made.dependencies is not None:
            origin = self._cache.snapshot(job, made.dependencies, started)
            if origin:
                data = {**origin, "header": made.output.name}
                self._cache.store.publish([key], data, [made.output], job.scratch)

    def _now(self) -> int:
        """The current time by the file system's clock, which may lag behind the system's."""
        clock = self._job.scratch / "clock"
        clock.unlink(missing_ok=True)
        clock.touch()
        return (stamp(clock) or (0,))[0]

    def _fail_for_this_run(self, requests: Sequence[Request], reason: str) -> None:
        origin = self._cache.snapshot(self._job, [], self._now(), persistent=False) or {}
        results = {n: {"error": errors.failure(r, reason)} for n, r in enumerate(requests)}
        self._publish(requests, origin, results)

    def _publish(
        self,
        requests: Sequence[Request],
        origin: Mapping[str, Any],
        results: Results,
        outputs: Mapping[str, Any] | None = None,
        files: Iterable[Path] = (),
        probed: Probed | None = None,
    ) -> None:
        """`outputs` is the record's data about its `files`."""
        if not results:
            return
        instances = {
            self._cache.key(requests[number]): {**data, "entry": requests[number].entry}
            for number, data in results.items()
        }
        data = {
            **origin,
            "source": generate.relative(self._source, self._job.settings.folder),
            "arch": self._job.settings.arch,
            "toolchain": self._job.installation.version,
            "instances": instances,
            "is_for_gpu_only": not self._cache.checks,
            "is_for_coverage": self._cache.probes,
            **(outputs or {}),
            **instance_json.describe_probed(probed),
        }
        files = (*files, *(probed.files if probed else ()))
        self._cache.store.publish(instances, data, files, self._job.scratch)


def _describe(requests: Sequence[Request], binary: Binary, files: Sequence[Path]) -> Results:
    results: Results = {
        number: {"error": errors.failure(requests[number], reason)}
        for number, reason in binary.rejected.items()
    }
    if binary.code_object:
        elf = Elf(binary.code_object)
        for number, request in enumerate(requests):
            try:
                if number not in results:
                    results[number] = instance_json.describe(request, number, binary, elf, files)
            except BuildError as error:
                results[number] = {"error": errors.failure(request, str(error))}
    return results
