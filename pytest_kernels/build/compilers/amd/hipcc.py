"""The AMD toolchain: hipcc makes bitcode, and its clang makes the code object from that."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from pytest_kernels.build import diagnostics
from pytest_kernels.build.compilers import command_files, process
from pytest_kernels.build.compilers.amd import code_object
from pytest_kernels.build.compilers.executable import Executable
from pytest_kernels.build.toolchain import (
    DEFAULT_FLAGS,
    INCLUDE,
    Binary,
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
_ENVIRONMENT = re.compile(
    r"HIP(CC)?_(?!VISIBLE_DEVICES|PLATFORM).*|ROCM_.*|DEVICE_LIB_PATH|CPATH|CPLUS_INCLUDE_PATH"
    r"|CCC_OVERRIDE_OPTIONS"
)
_USER_SEARCH = ("-I", "-iquote")
_EITHER_SEARCH = ("-isystem", "-idirafter", "-cxx-isystem")
_SYSTEM_SEARCH = ("-internal-isystem", "-internal-externc-isystem")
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

    def fingerprint(self, digest: Callable[[Path], str | None]) -> object:
        # A wrapper script may call whichever hipcc is on PATH.
        on_path = shutil.which("hipcc")
        return [
            str(self._program.path.resolve()),
            digest(self._program.path),
            on_path and os.path.realpath(on_path),
            sorted(item for item in os.environ.items() if _ENVIRONMENT.fullmatch(item[0])),
        ]

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        arguments = ["-###", os.devnull, "-o", "unit.bc"]
        succeeded, output = self._run(settings, arguments, timeout)
        errors = [d.printed for d in diagnostics.parse(output, False) if d.severity == "error"]
        commands = [line for line in output.splitlines() if '"-cc1"' in line]
        if errors:
            messages = "\n".join(error.partition("\n")[0] for error in errors)
            raise BuildError(
                f"{self._program.path} rejects the architecture {settings.arch} or the flags:\n"
                f"{messages}"
            )
        if not succeeded or not commands:
            details = f":\n{output.strip()[-1000:]}" if output.strip() else ""
            raise SetupError(f"{self._program.path} does not work as a HIP compiler{details}")
        version = next((line for line in output.splitlines() if "clang version" in line), "")
        return _installation(version, _split(commands[0]), self._program.path, settings)

    def precompile(self, job: CompileJob, header: Path) -> Translation | None:
        # A file that the flags include would be read twice: in this header, and again after it.
        if any(flag.lstrip("-").startswith(("include", "imacros")) for flag in job.settings.flags):
            return None
        arguments = ["-Xclang", "-emit-pch", str(header)]
        return self._compile(job, arguments, job.scratch / "prelude.pch")

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        arguments = [word for file in unit.includes for word in ("-include", file)]
        if unit.precompiled:
            # The cache has checked the header's inputs by content. Clang would compare their
            # modification times, so its own check is turned off.
            options = ("-include-pch", str(unit.precompiled), "-fno-validate-pch")
            arguments += _for_cc1(*options)
        first = ["-I", str(unit.shims)]
        return self._compile(job, [*arguments, str(unit.main)], job.scratch / "unit.bc", first)

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary:
        return code_object.assemble(job, translated, entries)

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
            *("-Wuninitialized", "-Wsometimes-uninitialized"),
            *first,
            # hipcc 5 inserts `-x hip` before any word that ends like a source file's name, unless
            # it has already seen that option.
            *("-x", "hip"),
            *settings.flags,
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


def _split(command: str) -> list[str]:
    return [word.replace("\\$", "$") for word in shlex.split(command)]


def _installation(
    version: str, cc1: list[str], hipcc: Path, settings: CompileSettings
) -> Installation:
    libraries = [value for option, value in pairwise(cc1) if option.startswith("-mlink-")]
    # These options depend on paths that do not affect the output, so they are left out. Our headers
    # are identified by their content instead.
    incidental = ("-cuid=", "-fcoverage-compilation-dir", str(INCLUDE))
    user, system = _search_dirs(cc1, settings)
    return Installation(
        version=version,
        files=[cc1[0], str(hipcc), *libraries],
        options=[word for word in cc1[1:] if not word.startswith(incidental)],
        user_dirs=user,
        system_dirs=system,
    )


def _search_dirs(cc1: Sequence[str], settings: CompileSettings) -> tuple[list[str], list[str]]:
    """Returns the user's header directories and the system's.

    A directory that is both, as with `-I/opt/rocm/include`, counts as the system's.
    """

    def named(words: Sequence[str], options: Sequence[str]) -> list[str]:
        apart = [value for option, value in pairwise(words) if option in options]
        return apart + [
            w.removeprefix(o) for w in words for o in options if w.startswith(o) and w != o
        ]

    added = Counter(named(cc1, _EITHER_SEARCH)) - Counter(named(settings.flags, _EITHER_SEARCH))
    system = [name for name in (*named(cc1, _SYSTEM_SEARCH), *added) if name != str(INCLUDE)]
    real = set(map(os.path.realpath, system))
    user: list[str] = []
    for name in (*named(cc1, _USER_SEARCH), *named(settings.flags, _EITHER_SEARCH)):
        (system if os.path.realpath(settings.folder / name) in real else user).append(name)
    return user, list(dict.fromkeys(system))
