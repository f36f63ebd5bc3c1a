"""The AMD toolchain: hipcc makes bitcode, and its clang makes the code object from that."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels.build import diagnostics
from pytest_kernels.build.compilers import command_files, linker, process
from pytest_kernels.build.compilers.amd import code_object, driver_commands, embedding
from pytest_kernels.build.compilers.executable import Executable
from pytest_kernels.build.digests import digest_json
from pytest_kernels.build.toolchain import (
    DEFAULT_FLAGS,
    INCLUDE,
    Binary,
    Checked,
    CompileJob,
    CompileSettings,
    Installation,
    Translation,
    TranslationUnit,
    is_relocatable,
)
from pytest_kernels.device import stored_ir
from pytest_kernels.findings import BuildError, SetupError

if TYPE_CHECKING:
    from pytest_kernels.cxx.syntax import Node
    from pytest_kernels.cxx.syntax.sources import Sources

_HOW_TO_GET = (
    "install ROCm or your system's package (`apt install hipcc`), "
    "or give hipcc's path with --kernel-hipcc or $HIPCC"
)
# This option splits a compile into steps, and our options for the front end would apply to each.
_SAVE_TEMPS = re.compile(r"--?save-temps(=\w+)?")
_DEVICE_ONLY = ("--cuda-device-only", "-c", "-emit-llvm")
# The calls that host_support.h wraps.
_WRAPPED = (
    *("hipLaunchKernel", "hipLaunchCooperativeKernel", "__hipPopCallConfiguration"),
    *("hipGetLastError", "hipPeekAtLastError", "hipMalloc", "hipFree"),
)
# These flags mean nothing in C, and clang refuses some of them there.
_NOT_FOR_C = re.compile(r"--?std=(c|gnu)\+\+.*|--offload-arch=.*")
_OUR_FLAGS = (
    *("-gline-tables-only", "-fno-discard-value-names"),
    # This keeps relative file names in the line tables, so the bitcode can be moved.
    "-fdebug-compilation-dir=.",
    # Every error, with its whole chain of instantiations, is needed to trace it to its entry.
    *("-ferror-limit=0", "-ftemplate-backtrace-limit=0", "-fno-color-diagnostics"),
    "-Wno-unused-command-line-argument",
)


class Hipcc:
    """Builds with hipcc. `path` is a file or a command; by default $HIPCC, or else `hipcc`."""

    name, vendor = "hipcc", "amd"

    def __init__(self, path: str | None = None) -> None:
        wanted = path or os.environ.get("HIPCC") or "hipcc"
        self._program = Executable(wanted, "HIP", _HOW_TO_GET)

    @property
    def is_installed(self) -> bool:
        return self._program.exists

    def describe(self) -> str:
        return str(self._program)

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        words = [*_options(settings), "-###", os.devnull, "-o", "unit.bc"]
        # A wrapper script may treat each command differently, so only hipcc itself is asked.
        is_perl = self._program.path.resolve().with_name("hipcc.pl").exists()
        verbose = {"HIPCC_VERBOSE": "1"} if is_perl and self._program.path.name == "hipcc" else {}
        succeeded, output = self._hipcc(settings, words, timeout, verbose)
        driver, output = driver_commands.split_driver(output, words) if verbose else ((), output)
        errors = [d.printed for d in diagnostics.parse(output, False) if d.severity == "error"]
        if errors:
            messages = "\n".join(error.partition("\n")[0] for error in errors)
            raise BuildError(
                f"{self._program.path} rejects the architecture {settings.arch} or the flags:\n"
                f"{messages}"
            )
        if not succeeded or '"-cc1"' not in output:
            details = f":\n{output.strip()[-1000:]}" if output.strip() else ""
            raise SetupError(f"{self._program.path} does not work as a HIP compiler{details}")
        if '"-save-temps=' in output:
            raise BuildError(
                "-save-temps cannot be used; remove it from the wrapper script, "
                "the file of options or the environment variable that adds it"
            )
        tools = driver_commands.installation(output, self._program.path, settings)
        return replace(tools, driver=driver)

    def precompile(self, job: CompileJob, header: Path, for_host: bool) -> Translation | None:
        # A file that the flags include would be read twice: in this header, and again after it.
        if any(flag.lstrip("-").startswith(("include", "imacros")) for flag in job.settings.flags):
            return None
        # Every unit would otherwise instantiate the templates that the header's own code uses.
        arguments = [*_for_cc1("-emit-pch", "-fpch-instantiate-templates"), str(header)]
        mode = ("--cuda-host-only", *_object_mode(job)) if for_host else _DEVICE_ONLY
        return self._compile(job, arguments, job.scratch / "prelude.pch", (), mode)

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        return self._compile_unit(job, unit, job.scratch / "unit.bc")

    def add_checks(self, job: CompileJob, *units: TranslationUnit) -> Checked:
        # It is slow to import, and `pytest-kernels run` seldom needs it.
        from pytest_kernels.build.compilers.amd import checked

        options = ["-S", *_for_cc1(*checked.front_end_options(job))]
        modules = []
        for unit in units:
            output = unit.main.with_name("unoptimised.ll")
            front = self._compile_unit(job, unit, output, *options)
            if front.output is None:
                return Checked(problem=front.first_error)
            modules.append(front.output)
        return checked.optimise(job, modules)

    def emit_ir(self, job: CompileJob, *units: TranslationUnit) -> Path:
        modules = []
        for unit in units:
            made = self._compile_unit(job, unit, unit.main.with_name("probed.ll"), "-S", "-w")
            if made.output is None:
                raise BuildError(made.first_error)
            modules.append(made.output)
        return stored_ir.store(code_object.link_modules(job, modules))

    def read_syntax(
        self, job: CompileJob, unit: TranslationUnit, sources: Sources, libraries: Sequence[str]
    ) -> list[Node]:
        from pytest_kernels.cxx.syntax import clang_json

        # Clang does not print what a precompiled header holds.
        units = [unit]
        if libraries and (header := self._precompile_libraries(job, unit, libraries)):
            units.insert(0, replace(unit, precompiled=header))
        for each in units:  # the first fails if the source's macros must precede a library
            first, arguments = self._unit_arguments(job, each)
            arguments += ["-w", "-fsyntax-only", *_for_cc1("-ast-dump=json"), str(each.main)]
            succeeded, printed = self._run(job, arguments, first)
            if succeeded:
                return clang_json.device_functions(printed, sources)
        error = re.search(r"^(?! ).*error: .*", printed, re.M)
        raise BuildError(error[0] if error else "hipcc failed")

    def _precompile_libraries(
        self, job: CompileJob, unit: TranslationUnit, libraries: Sequence[str]
    ) -> Path | None:
        header = job.scratch / "libraries.h"
        header.write_bytes(os.fsencode("".join(f"#include <{name}>\n" for name in libraries)))
        alone = replace(unit, includes=unit.includes[:1], main=header)
        options = ["-w", *_for_cc1("-emit-pch")]
        return self._compile_unit(job, alone, header.with_suffix(".pch"), *options).output

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary:
        return code_object.assemble(job, translated, entries)

    def compile_object(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        output, headers = job.scratch / "unit.o", job.scratch / "headers"
        if unit.is_c:
            arguments = [word for file in unit.includes for word in ("-include", file)]
            mode = ["-c", "-fPIC", "-D__HIP_PLATFORM_AMD__"]
            return self._compile(job, [*arguments, str(unit.main)], output, (), mode, "c")
        headers.write_bytes(b"")
        # The host's pass overwrites the device's list of dependencies, but both append to this.
        options = _for_cc1("-header-include-file", str(headers))
        mode = [*_object_mode(job), *_header_of_each_pass(job, unit)]
        made = self._compile_unit(job, replace(unit, precompiled=None), output, *options, mode=mode)
        if made.dependencies is None:
            return made
        lines = os.fsdecode(headers.read_bytes()).splitlines()
        # The two lists spell a name in the current folder differently.
        names = (re.sub(r"^(\./+)+|\\(.)", r"\2", line) for line in lines)
        return replace(made, dependencies=tuple(dict.fromkeys([*made.dependencies, *names])))

    def link(
        self,
        job: CompileJob,
        objects: Sequence[Path],
        flags: Sequence[str],
        output: Path,
        is_library: bool = False,
    ) -> Translation:
        words = [*map(str, objects), *(flag for flag in flags if not _SAVE_TEMPS.fullmatch(flag))]
        if is_relocatable(job):
            words += [
                "-fgpu-rdc",
                "--hip-link",
                *embedding.embedding_flags(job.installation.clang_version),
            ]
        if is_library:
            words += ["-shared", "-Wl,--no-undefined", "-Wl,-Bsymbolic"]
            words += [f"-Wl,--wrap={name}" for name in _WRAPPED]
        return self._link(job, words, output)

    def link_loader(self, job: CompileJob, source: Path, output: Path) -> Translation | None:
        return self._link(job, ["-x", "c", str(source), "-x", "none", "-ldl"], output)

    def _link(self, job: CompileJob, words: Sequence[str], output: Path) -> Translation:
        words = [
            "-O3",
            "-Wno-unused-command-line-argument",
            *words,
            "-Wl,--trace",
            "-o",
            str(output),
        ]
        return linker.result(job, output, *self._hipcc(job.settings, words, job.timeout))

    def _compile_unit(
        self,
        job: CompileJob,
        unit: TranslationUnit,
        output: Path,
        *options: str,
        mode: Sequence[str] = _DEVICE_ONLY,
    ) -> Translation:
        first, arguments = self._unit_arguments(job, unit)
        return self._compile(job, [*arguments, *options, str(unit.main)], output, first, mode)

    def _unit_arguments(
        self, job: CompileJob, unit: TranslationUnit
    ) -> tuple[list[str], list[str]]:
        """The arguments that go before the user's flags, and those that go after."""
        arguments = [word for file in unit.includes for word in ("-include", file)]
        for number, (name, text) in enumerate(unit.edited.items()):
            if text != (job.settings.folder / name).read_bytes():
                (copy := job.scratch / f"edited-{number}").write_bytes(text)
                arguments += _for_cc1("-remap-file", f"{name};{copy}")
        if unit.precompiled:
            # The cache has checked the header's inputs by content. Clang would compare their
            # modification times, so its own check is turned off.
            arguments += _for_cc1("-include-pch", str(unit.precompiled), "-fno-validate-pch")
        if is_relocatable(job):
            # Static kernels get this in their names, which must be the same in the checked IR.
            arguments.append(f"-cuid={digest_json(unit.includes[1:] or str(unit.main))}")
        first = ["-I", str(unit.shims), *embedding.shuffle_flags(job.installation.clang_version)]
        return first, arguments

    def _compile(
        self,
        job: CompileJob,
        arguments: Sequence[str],
        output: Path,
        first: Sequence[str] = (),
        mode: Sequence[str] = _DEVICE_ONLY,
        language: str = "hip",
    ) -> Translation:
        listing = output.with_suffix(".d")
        listing.unlink(missing_ok=True)
        output.unlink(missing_ok=True)
        # Recent clangs ignore -MD in a device-only compile.
        record = _for_cc1("-dependency-file", str(listing), "-MT", "x", "-sys-header-deps")
        arguments = [*record, *arguments, "-o", str(output)]
        succeeded, printed = self._run(job, arguments, first, mode, language)
        succeeded = succeeded and output.exists() and listing.exists()
        return Translation(
            output if succeeded else None,
            diagnostics.parse(printed, failed=not succeeded),
            command_files.dependencies(listing) if listing.exists() else None,
        )

    def _run(
        self,
        job: CompileJob,
        arguments: Sequence[str],
        first: Sequence[str] = (),
        mode: Sequence[str] = _DEVICE_ONLY,
        language: str = "hip",
    ) -> tuple[bool, str]:
        settings, driver = job.settings, job.installation.driver
        words = [*_options(settings, first, mode, language), *arguments]
        if not (driver and language == "hip"):
            return self._hipcc(settings, words, job.timeout)
        with command_files.plain_directory() as temporary:
            environment = {"TMPDIR": str(temporary)}
            return process.run(
                [*driver, *words], settings.folder, job.timeout, environment, temporary
            )

    def _hipcc(
        self,
        settings: CompileSettings,
        words: Sequence[str],
        timeout: float,
        variables: Mapping[str, str] = {},
    ) -> tuple[bool, str]:
        words = [f"--offload-arch={settings.arch}", *words]
        with command_files.plain_directory() as temporary:
            command = [_shell_safe(word, temporary / str(i)) for i, word in enumerate(words)]
            # hipcc 5 targets NVIDIA whenever nvcc is on PATH.
            environment = {"HIP_PLATFORM": "amd", "TMPDIR": str(temporary), **variables}
            return process.run(
                [str(self._program.path), *command],
                settings.folder,
                timeout,
                environment,
                temporary,
            )


def _options(
    settings: CompileSettings,
    first: Sequence[str] = (),
    mode: Sequence[str] = _DEVICE_ONLY,
    language: str = "hip",
) -> list[str]:
    words = [
        *DEFAULT_FLAGS,
        *first,
        # hipcc 5 inserts `-x hip` before any word that ends like a source file's name, unless it
        # has already seen that option.
        *("-x", language),
        *(flag for flag in settings.flags if not _SAVE_TEMPS.fullmatch(flag)),
        *mode,
        *_OUR_FLAGS,
        *("-isystem", str(INCLUDE), "-x", language),
    ]
    return [word for word in words if language != "c" or not _NOT_FOR_C.fullmatch(word)]


def _object_mode(job: CompileJob) -> list[str]:
    return ["-c", "-fPIC", *embedding.embedding_flags(job.installation.clang_version)]


def _header_of_each_pass(job: CompileJob, unit: TranslationUnit) -> list[str]:
    """-include-pch would go to both passes. But for `-include X`, the driver prefers X.pch."""
    # It does so only for the first -include, not counting its own.
    if not all(name.startswith("__clang_") for name in job.installation.forced):
        return []
    words = []
    for side, header in (("device", unit.precompiled), ("host", unit.precompiled_for_host)):
        if header:
            (empty := job.scratch / f"{side}.h").touch()
            (link := job.scratch / f"{side}.h.pch").unlink(missing_ok=True)
            link.symlink_to(header.absolute())
            words += [f"-Xarch_{side}", f"-include{empty}"]
    return words and [*words, *_for_cc1("-fno-validate-pch")]


def _for_cc1(*options: str) -> list[str]:
    return [word for option in options for word in ("-Xclang", option)]


def _shell_safe(word: str, file: Path) -> str:
    """hipcc hands its arguments to a shell, so one that needs quoting goes in a response file."""
    if command_files.SHELL_SAFE.fullmatch(word):
        return word
    inner = file.with_suffix(".word")
    inner.write_bytes(command_files.quoted(word))
    # hipcc 5 rewrites a response file and corrupts non-ASCII text, but leaves a nested one alone.
    file.write_text(f"@{inner}\n")
    return f"@{file}"
