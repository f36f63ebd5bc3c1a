"""The AMD toolchain: hipcc makes bitcode, and its clang makes the code object from that."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_kernels.build import diagnostics
from pytest_kernels.build.compilers import command_files, process
from pytest_kernels.build.compilers.amd import checked, code_object, driver_commands, embedding
from pytest_kernels.build.compilers.executable import Executable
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
)
from pytest_kernels.findings import BuildError, SetupError

_HOW_TO_GET = (
    "install ROCm or your system's package (`apt install hipcc`), "
    "or give hipcc's path with --kernel-hipcc or $HIPCC"
)
# This option splits a compile into steps, and our options for the front end would apply to each.
_SAVE_TEMPS = re.compile(r"--?save-temps(=\w+)?")
_OUR_FLAGS = (
    *("--cuda-device-only", "-c", "-emit-llvm", "-gline-tables-only", "-fno-discard-value-names"),
    # This keeps relative file names in the line tables, so the bitcode can be moved.
    "-fdebug-compilation-dir=.",
    # Every error, with its whole chain of instantiations, is needed to trace it to its entry.
    *("-ferror-limit=0", "-ftemplate-backtrace-limit=0", "-fno-color-diagnostics"),
    "-Wno-unused-command-line-argument",
)


class Hipcc:
    """Builds with hipcc. `path` is a file or a command; by default $HIPCC, or else `hipcc`."""

    name = "hipcc"

    def __init__(self, path: str | None = None) -> None:
        wanted = path or os.environ.get("HIPCC") or "hipcc"
        self._program = Executable(wanted, "HIP", _HOW_TO_GET)

    def describe(self) -> str:
        return str(self._program)

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        arguments = ["-###", os.devnull, "-o", "unit.bc"]
        succeeded, output = self._run(settings, arguments, timeout)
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
        return driver_commands.installation(output, self._program.path, settings)

    def precompile(self, job: CompileJob, header: Path) -> Translation | None:
        # A file that the flags include would be read twice: in this header, and again after it.
        if any(flag.lstrip("-").startswith(("include", "imacros")) for flag in job.settings.flags):
            return None
        arguments = ["-Xclang", "-emit-pch", str(header)]
        return self._compile(job, arguments, job.scratch / "prelude.pch")

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        return self._compile_unit(job, unit, job.scratch / "unit.bc")

    def add_checks(self, job: CompileJob, unit: TranslationUnit) -> Checked:
        options = ["-S", *_for_cc1(*checked.front_end_options(job))]
        front = self._compile_unit(job, unit, job.scratch / "unoptimised.ll", *options)
        if front.output is None:
            errors = (item.text for item in front.diagnostics if item.severity == "error")
            return Checked(problem=next(errors, "hipcc failed").partition("\n")[0])
        return checked.optimise(job, front.output)

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary:
        return code_object.assemble(job, translated, entries)

    def _compile_unit(
        self, job: CompileJob, unit: TranslationUnit, output: Path, *options: str
    ) -> Translation:
        arguments = [word for file in unit.includes for word in ("-include", file)]
        if unit.precompiled:
            # The cache has checked the header's inputs by content. Clang would compare their
            # modification times, so its own check is turned off.
            arguments += _for_cc1("-include-pch", str(unit.precompiled), "-fno-validate-pch")
        first = ["-I", str(unit.shims), *embedding.shuffle_flags(job.installation.clang_version)]
        return self._compile(job, [*arguments, *options, str(unit.main)], output, first)

    def _compile(
        self, job: CompileJob, arguments: Sequence[str], output: Path, first: Sequence[str] = ()
    ) -> Translation:
        listing = output.with_suffix(".d")
        listing.unlink(missing_ok=True)
        output.unlink(missing_ok=True)
        # Recent clangs ignore -MD in a device-only compile.
        record = _for_cc1("-dependency-file", str(listing), "-MT", "x", "-sys-header-deps")
        arguments = [*record, *arguments, "-o", str(output)]
        succeeded, printed = self._run(job.settings, arguments, job.timeout, first)
        succeeded = succeeded and output.exists() and listing.exists()
        return Translation(
            output if succeeded else None,
            diagnostics.parse(printed, failed=not succeeded),
            command_files.dependencies(listing) if listing.exists() else None,
        )

    def _run(
        self,
        settings: CompileSettings,
        arguments: Sequence[str],
        timeout: float,
        first: Sequence[str] = (),
    ) -> tuple[bool, str]:
        words = [
            f"--offload-arch={settings.arch}",
            *DEFAULT_FLAGS,
            *first,
            # hipcc 5 inserts `-x hip` before any word that ends like a source file's name, unless
            # it has already seen that option.
            *("-x", "hip"),
            *(flag for flag in settings.flags if not _SAVE_TEMPS.fullmatch(flag)),
            *_OUR_FLAGS,
            *("-isystem", str(INCLUDE), "-x", "hip"),
            *arguments,
        ]
        with command_files.plain_directory() as temporary:
            command = [_shell_safe(word, temporary / str(i)) for i, word in enumerate(words)]
            # hipcc 5 targets NVIDIA whenever nvcc is on PATH.
            environment = {"HIP_PLATFORM": "amd"}
            return process.run(
                [str(self._program.path), *command], settings.folder, timeout, environment
            )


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
