"""Compiles and links host code: an executable, or a library that wraps a batch of functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_kernels.build import link_flags, program_json
from pytest_kernels.build.binary.elf import Elf
from pytest_kernels.build.cache.lookup import Cache
from pytest_kernels.build.compilation import Compilation, CompilerRun, FrontEndResult
from pytest_kernels.build.toolchain import (
    Checked,
    CompileJob,
    Translation,
    TranslationUnit,
    is_relocatable,
)
from pytest_kernels.build.translation_unit import generate
from pytest_kernels.cxx.cuda import is_host_only
from pytest_kernels.cxx.scan import scan
from pytest_kernels.device.instance import Request

_LIBRARY, _LOADER = "functions.so", "loader"


class HostCompilation(Compilation):
    """Each source is a translation unit. The functions' wrappers follow `Request.source`."""

    def __init__(self, cache: Cache, requests: Sequence[Request], scratch: Path) -> None:
        super().__init__(cache, requests, scratch)
        self._first = requests[0]
        self._is_library = bool(self._first.entry)
        self._flags = link_flags.split(self._first.flags)
        self._loader: Path | None = None
        # The files in the precompiled headers that the current attempt has used.
        self._prelude_files: list[str] = []

    def _run_compiler(self, requests: Sequence[Request]) -> CompilerRun | None:
        its_files = self._prelude_files = []
        units, objects, read = [], list[Path](), list[str]()
        for source in dict.fromkeys(self._first.linked):
            job = self._job_in(f"source-{len(objects)}")
            unit, translation = self._compile_source(job, source, requests)
            read += translation.dependencies or ()
            if unit is None:
                return None
            if translation.output is None:
                listed = translation.dependencies and tuple(read)
                return CompilerRun(replace(translation, dependencies=listed), its_files)
            objects.append(translation.output)
            units += [] if unit.is_c else [(job, unit)]
        linked = self._link(objects)
        run = CompilerRun(
            replace(linked, dependencies=tuple(dict.fromkeys(read))),
            its_files,
            libraries=linked.dependencies or (),
            link_flags=self._flags,
        )
        if not (self._cache.checks and requests and linked.output):
            return run
        checked = self._add_checks(units)
        with_kernels = [(job, unit) for job, unit in units if not unit.is_host_only]
        probed = self._add_probes(with_kernels, run.translation, its_files)
        return replace(run, checked=checked, probed=probed)

    def _compile_source(
        self, job: CompileJob, source: Path, requests: Sequence[Request]
    ) -> tuple[TranslationUnit | None, Translation]:
        """The unit is None if the files that the compiler read call for another head."""
        toolchain = self._toolchain
        entries = requests if self._is_library and source == self._source else ()
        if source.suffix == ".c" and not (self._is_library and source == self._source):
            unit = generate.write_c(job, source, self._first.defines, self._is_cuda)
            translation = toolchain.compile_object(job, unit)
            self._note_files(source, translation)
            return unit, translation
        head = self._head(requests, source)
        unit = generate.write(job, head, source, entries, None, ())
        unit = replace(unit, edited=dict(self._first.edited))
        if head.starts_with_prelude:
            (device, device_files), (host, host_files) = (
                self._prelude(),
                self._prelude(for_host=True),
            )
            unit = replace(unit, precompiled=device, precompiled_for_host=host)
            self._prelude_files += [*device_files, *host_files]
        if self._is_cuda and not (self._is_library and source == self._source):
            unit = replace(unit, is_host_only=is_host_only(source, scan(self._files[source])))
        translation = toolchain.compile_object(job, unit)
        self._note_files(source, translation)
        return unit if self._head(requests, source) == head else None, translation

    def _link(self, objects: Sequence[Path]) -> Translation:
        toolchain, job, flags = self._toolchain, self._job, self._flags.linker
        if not self._is_library:
            # The program sees this name in `argv[0]`.
            output = self._job_in("linked").scratch / "program"
            return toolchain.link(job, objects, flags, output)
        support_job = self._job_in("support")
        support = toolchain.compile_object(
            support_job, generate.write_c(support_job, generate.HOST_SUPPORT, ())
        )
        if support.output is None:
            return support
        inputs, output = [*objects, support.output], job.scratch / _LIBRARY
        # A relative directory is found because the library is loaded from the request's folder.
        dirs = [word for name in self._flags.library_dirs for word in ("-rpath", name)]
        flags += tuple(word for each in dirs for word in ("-Xlinker", each))
        linked = toolchain.link(job, inputs, flags, output, is_library=True)
        if linked.output and self._cache.checks:
            loader = toolchain.link_loader(job, generate.HOST_LOADER, job.scratch / _LOADER)
            if loader and loader.output is None:
                return loader
            self._loader = loader.output if loader else None
        return linked

    def _add_checks(self, units: Sequence[tuple[CompileJob, TranslationUnit]]) -> list[Checked]:
        add_checks = self._toolchain.add_checks
        if units and is_relocatable(self._job):
            return [add_checks(units[0][0], *(unit for _, unit in units))]
        return [add_checks(job, unit) for job, unit in units]

    def _job_in(self, name: str) -> CompileJob:
        folder = self._job.scratch / name
        folder.mkdir(exist_ok=True)
        return replace(self._job, scratch=folder)

    def _assemble(
        self, requests: list[Request], front: FrontEndResult, translated: Path
    ) -> set[int]:
        elf = Elf(translated) if self._is_library else None
        files = self._all_files()
        results = {
            number: program_json.describe(request, number, elf, files)
            for number, request in enumerate(requests)
        }
        checked_irs = [
            each.ir.rename(each.ir.with_name(f"{number}-{each.ir.name}"))
            for number, each in enumerate(front.checked)
            if each.ir
        ]
        data = {
            "program": translated.name,
            "loader": self._loader and self._loader.name,
            "checked_irs": [file.name for file in checked_irs],
            "checks_problem": next((each.problem for each in front.checked if each.problem), ""),
        }
        stored = [translated, *checked_irs, *filter(None, [self._loader])]
        self._publish(requests, front.origin, results, data, stored, front.probed)
        return set(results)
