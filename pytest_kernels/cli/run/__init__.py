"""`pytest-kernels run`: runs a program and its child processes on the emulator.

Start-up time matters here, so nothing that this package imports may import numpy or pytest.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_kernels import cpu_share
from pytest_kernels.build.binary.sections import ELF_MAGIC
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.layout import users_builddir
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.cuda_detection import CudaDetection
from pytest_kernels.cli import coverage_arguments
from pytest_kernels.cli.run.arguments import parse
from pytest_kernels.cli.run.supervision import exiting_on_signals, supervise
from pytest_kernels.cli.run.verdict import Verdict, document, write_errors
from pytest_kernels.cxx.find import find_source
from pytest_kernels.device.archs import DEFAULT_ARCH, emulated_target
from pytest_kernels.device.program import ProgramRequest
from pytest_kernels.findings import BuildError, SetupError, SpecError
from pytest_kernels.report.output_files import RUN_REPORT, write_whole
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.executables import explain_silence, target_of

if TYPE_CHECKING:
    from pytest_kernels.coverage.options import CoverageOptions
    from pytest_kernels.coverage.recorder import Recorder

_SOURCE_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx", ".c++", ".c")


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    options, arguments = parse(parser, argv)
    verdict = Verdict()
    try:
        with exiting_on_signals():
            if coverage_arguments.are_given(options):
                _run_with_coverage(
                    coverage_arguments.read(parser, options), options, arguments, verdict
                )
            else:
                _run(options, arguments, verdict)
    except (BuildError, SetupError, SpecError, OSError) as error:
        verdict.fail(error)
    if options.json:
        try:
            write_whole(options.json, document(verdict), RUN_REPORT)
        except OSError as error:
            verdict.fail(SetupError(f"cannot write {options.json}: {error}"))
    return verdict.exit_status


def _run_with_coverage(
    wanted: CoverageOptions, options: argparse.Namespace, arguments: Sequence[str], verdict: Verdict
) -> None:
    from pytest_kernels.coverage.recorder import Recorder
    from pytest_kernels.report.coverage import conclude

    recorder = Recorder()
    _run(options, arguments, verdict, recorder)
    conclusion = conclude(recorder.coverage(), wanted)
    write_errors("".join(f"{line}\n" for line in conclusion.lines))
    verdict.status = verdict.status or int(conclusion.has_failed)


def _run(
    options: argparse.Namespace,
    arguments: Sequence[str],
    verdict: Verdict,
    recorder: Recorder | None = None,
) -> None:
    folder, file = Path.cwd(), Path(options.file)
    target = emulated_target(options.arch or DEFAULT_ARCH).compiled_with(options.flags)
    compilers = toolchains(options.hipcc, options.nvcc)
    directory = options.builddir or users_builddir()
    with contextlib.closing(Builder(directory, *compilers, coverage=recorder)) as builder:
        built = None
        if file.suffix.lower() in _SOURCE_SUFFIXES and not _is_elf(file):
            request = ProgramRequest(
                (find_source(folder, file),), target.arch, folder, tuple(options.flags)
            )
            if not options.arch:
                arch = CudaDetection(builder).arch_of(request.as_request())
                request, target = (
                    replace(request, arch=arch),
                    emulated_target(arch).compiled_with(options.flags),
                )
            built = builder.program(request)
        elif options.flags:
            verdict.note(f"--flags has no effect, because {file} is not a source")
        emulation = Emulation(
            target=target,
            builder=builder,
            folder=folder,
            waivers=tuple(options.allow),
            timeout=options.timeout,
            level=options.level,
            cpu_threads=options.threads or cpu_share.share(1),
            checked_irs=built.checked_irs if built else (),
            checks_problem=built.checks_problem if built else "",
            built=built,
            target_of=None if options.arch or built else target_of,
        )
        command = [str(built.path) if built else _executable(options.file), *arguments]
        supervise(command, built, emulation, verdict)
        if not verdict.processes:
            verdict.note(explain_silence(command, folder))


def _is_elf(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as stream:
        return stream.read(len(ELF_MAGIC)) == ELF_MAGIC
    return False


def _executable(name: str) -> str:
    """A bare name is an executable in the current directory, or else a command on PATH."""
    path = name if os.sep in name else os.path.join(os.curdir, name)  # noqa: PTH118
    if found := shutil.which(path) or shutil.which(name):
        return found
    if not Path(path).exists():
        raise SetupError(f"there is no file or command `{name}`")
    raise SetupError(
        f"{name} is neither an executable nor a source, whose name ends in one of"
        f" {', '.join(_SOURCE_SUFFIXES)}"
    )
