"""`pytest-kernels run`: runs a program and its child processes on the emulator.

Start-up time matters here, so nothing that this module imports may import numpy or pytest.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import select
import shlex
import shutil
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pytest_kernels import cpu_share
from pytest_kernels.build.binary.sections import ELF_MAGIC
from pytest_kernels.build.builder import Builder
from pytest_kernels.build.cache.layout import users_builddir
from pytest_kernels.build.compilers.vendors import toolchains
from pytest_kernels.build.cuda_detection import CudaDetection
from pytest_kernels.cli import coverage_arguments
from pytest_kernels.cxx.find import find_source
from pytest_kernels.device import levels
from pytest_kernels.device.archs import DEFAULT_ARCH, emulated_target
from pytest_kernels.device.launch import LaunchProgress
from pytest_kernels.device.program import BuiltProgram, ProgramRequest
from pytest_kernels.findings import (
    BuildError,
    KernelFault,
    SetupError,
    SpecError,
    read_waiver,
)
from pytest_kernels.process_tree import how_it_ended
from pytest_kernels.report import can_redraw
from pytest_kernels.report.output_files import RUN_REPORT, require_replaceable, write_whole
from pytest_kernels.report.progress import Progress
from pytest_kernels.standin.emulation import Emulation
from pytest_kernels.standin.executables import explain_silence, target_of
from pytest_kernels.standin.processes import Process, left_running
from pytest_kernels.standin.supervisor import FINDING, NO_VERDICT, Supervisor, file_identity

if TYPE_CHECKING:
    from pytest_kernels.coverage.options import CoverageOptions
    from pytest_kernels.coverage.recorder import Recorder

T = TypeVar("T")

DEFAULT_TIMEOUT = 600.0
_LABEL = "pytest-kernels run"
_SHELL_SIGNAL_BASE = 128
_POLL_SECONDS = 0.1
_SOURCE_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx", ".c++", ".c")
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYS, signal.SIGTERM, signal.SIGHUP)


@dataclass
class _Verdict:
    # What `run` exits with if nothing below overrides it.
    status: int = 0
    # Each finding or other error, and the name of the process that had it, if any.
    errors: list[tuple[Exception, str | None]] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # How many processes called the runtime.
    processes: int = 0

    @property
    def exit_status(self) -> int:
        if any(isinstance(error, KernelFault) for error, _ in self.errors):
            return FINDING
        return NO_VERDICT if self.errors else self.status

    def note(self, text: str) -> None:
        self.notes.append(text)
        _say(text)

    def fail(self, error: Exception) -> None:
        self.errors.append((error, None))
        _say(f"error: {error}")


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> int:
    options, arguments = _parse(parser, argv)
    verdict = _Verdict()
    try:
        with _handling(_PASSED_ON, _exit_by_signal):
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
            write_whole(options.json, _document(verdict), RUN_REPORT)
        except OSError as error:
            verdict.fail(SetupError(f"cannot write {options.json}: {error}"))
    return verdict.exit_status


def _parse(
    parser: argparse.ArgumentParser, argv: Sequence[str]
) -> tuple[argparse.Namespace, list[str]]:
    """Returns our options, and the program's arguments, which argparse never sees."""
    parser.usage = "%(prog)s [OPTIONS] FILE [ARGS…]"
    parser.epilog = (
        f"The exit status is {FINDING} after a finding, {NO_VERDICT} if the program could not be"
        " built or emulated, and otherwise the program's own."
    )
    parser.add_argument("file", metavar="FILE", help="an executable, a command or a source")
    valued: list[str] = []

    def add(name: str, metavar: str, description: str, **more: Any) -> None:
        valued.append(name)
        parser.add_argument(name, metavar=metavar, help=description, **more)

    add(
        "--arch",
        "ARCH",
        f"the GPU to emulate (default: the program's, or {DEFAULT_ARCH}, or sm_80 for CUDA)",
    )
    add(
        "--level",
        "|".join(levels.NAMES),
        "whether to run IR or AMD machine code (default: auto)",
        type=str.lower,
        choices=levels.NAMES,
        default=levels.AUTO,
    )
    add(
        "--flags",
        "FLAGS",
        "compiler and linker flags for a source; may be repeated",
        type=_argument(shlex.split),
        action="extend",
        default=[],
    )
    add(
        "--allow",
        "KIND[@FILE:LINE]",
        "waive a kind of finding, everywhere or at one line; may be repeated",
        type=_argument(lambda text: read_waiver(text, "it")),
        action="append",
        default=[],
    )
    add("--json", "FILE", "write the findings as JSON", type=_argument(_report_path))
    add(
        "--timeout",
        "SECONDS",
        f"the time limit for one launch (default: {DEFAULT_TIMEOUT:g})",
        type=_argument(_seconds),
        default=DEFAULT_TIMEOUT,
    )
    add(
        "--threads",
        "N|auto",
        "the CPU threads that emulate launches"
        f" (default: ${cpu_share.THREADS_VARIABLE}, else auto, which is one for each core)",
        type=_argument(cpu_share.read_threads),
        default=argparse.SUPPRESS,
    )
    add("--hipcc", "PATH", "the compiler for AMD targets (default: $HIPCC, else hipcc on PATH)")
    add("--nvcc", "PATH", "the compiler for NVIDIA targets (default: $NVCC, else nvcc on PATH)")
    add("--builddir", "DIR", "where builds are kept (default: ~/.cache/pytest-kernels)", type=Path)
    parser.add_argument("--cov", action="store_true", help="report the coverage of device code")
    valued += coverage_arguments.add(parser, "--cov-", "write the coverage data to this file")

    own, words = [], iter(argv)
    for word in words:
        # Joined with `=`, a value may start with a dash, as flags do.
        own.append("=".join([word, *islice(words, 1)]) if word in valued else word)
        if word == "--" or not word.startswith("-"):
            own += islice(words, word == "--")
            break
    options = parser.parse_args(own)
    try:
        options.threads = options.threads if "threads" in options else cpu_share.default_threads()
    except ValueError as error:
        parser.error(str(error))
    return options, list(words)


def _argument(read: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return read(text)
        except (OSError, SpecError, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise ValueError(f"`{text}` is not a positive number of seconds")


def _report_path(text: str) -> Path:
    require_replaceable(Path(text), RUN_REPORT)
    return Path(text)


def _run_with_coverage(
    wanted: CoverageOptions,
    options: argparse.Namespace,
    arguments: Sequence[str],
    verdict: _Verdict,
) -> None:
    from pytest_kernels.coverage.recorder import Recorder
    from pytest_kernels.report.coverage import conclude

    recorder = Recorder()
    _run(options, arguments, verdict, recorder)
    conclusion = conclude(recorder.coverage(), wanted)
    _write_errors("".join(f"{line}\n" for line in conclusion.lines))
    verdict.status = verdict.status or int(conclusion.has_failed)


def _run(
    options: argparse.Namespace,
    arguments: Sequence[str],
    verdict: _Verdict,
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
        _supervise(command, built, emulation, verdict)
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


def _supervise(
    command: Sequence[str], built: BuiltProgram | None, emulation: Emulation, verdict: _Verdict
) -> None:
    received: list[int] = []
    progress = Progress(2, can_redraw(2) and _is_in_foreground(), _LABEL)

    def show(pid: int, launch: LaunchProgress | None) -> None:
        # Other processes would print over a line that is drawn in place.
        progress.redraws &= supervisor.processes == 1
        progress.update_launch(pid, launch)

    supervisor = Supervisor(replace(emulation, on_progress=show))
    with contextlib.closing(progress), supervisor:
        environment = supervisor.environment()
        environment = built.environment(environment) if built else environment
        with Process(command, environment, pass_fds=None) as process:

            def pass_on(number: int, _: object) -> None:
                received.append(number)
                # The terminal sends its signals to the program too.
                process.interrupt(0 if number in _FROM_KEYS and _is_in_foreground() else number)
                signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS)

            with _handling(_PASSED_ON, pass_on):
                with _until_readable(process.fileno()):
                    supervisor.serve(process.fileno())
                ending = process.end()
    verdict.status = _SHELL_SIGNAL_BASE - ending.status if ending.status < 0 else ending.status
    verdict.processes = supervisor.processes
    verdict.waived = sorted(map(str, supervisor.waived))
    for stop in supervisor.stops:
        verdict.errors.append((stop.error, stop.program))
        # A parent such as ctest hides the process's own stderr.
        if stop.stderr != file_identity(os.getpid(), 2):
            _say(f"in {stop.program}:\n{stop.message.removeprefix('pytest-kernels: ').rstrip()}")
    for note in sorted(supervisor.notes):
        verdict.note(note)
    if received:
        verdict.status = _SHELL_SIGNAL_BASE + received[0]
    elif ending.status < 0 and ending.status != -signal.SIGPIPE:
        verdict.note(f"{Path(command[0]).name} {how_it_ended(ending.status)}")
    if ending.killed and not received:
        verdict.note(left_running(ending.killed))


class _ProgramEnded(BaseException):
    pass


@contextlib.contextmanager
def _until_readable(descriptor: int) -> Iterator[None]:
    """Once a timer runs, abandons a long answer, such as lowering, that no process waits for."""

    def check(*_: object) -> None:
        if select.select([descriptor], [], [], 0)[0]:
            raise _ProgramEnded
        signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS)

    signal.signal(signal.SIGALRM, check)
    with contextlib.suppress(_ProgramEnded):
        try:
            yield
        finally:
            # A later signal may start the timer again.
            signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextlib.contextmanager
def _handling(numbers: Sequence[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    wanted = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


def _exit_by_signal(number: int, _: object) -> None:
    """Unwinds the stack, which ends a compiler and removes its files."""
    raise SystemExit(_SHELL_SIGNAL_BASE + number)


def _say(text: str) -> None:
    _write_errors(f"{_LABEL}: {text}\n")


def _write_errors(text: str) -> None:
    # The exit status must be right even if nobody reads stderr.
    with contextlib.suppress(OSError):
        os.write(2, text.encode(errors="backslashreplace"))


def _document(verdict: _Verdict) -> bytes:
    findings, errors = [], []
    for error, program in verdict.errors:
        common = {"message": str(error), "program": program}
        if isinstance(error, KernelFault):
            lines = [{"path": at.path, "line": at.line} for at in dict.fromkeys(error.lines)]
            findings.append({"kind": error.kind, **common, "lines": lines})
        else:
            errors.append({"kind": type(error).__name__, **common})
    document = {
        "format": "pytest-kernels-run",
        "version": 1,
        "status": verdict.exit_status,
        "processes": verdict.processes,
        "findings": findings,
        "errors": errors,
        "waived": verdict.waived,
        "notes": verdict.notes,
    }
    return f"{json.dumps(document, indent=1)}\n".encode()
