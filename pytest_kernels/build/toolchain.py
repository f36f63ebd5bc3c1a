"""The interface between the builder and a compiler."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pytest_kernels.build.diagnostics import Diagnostic
from pytest_kernels.device.instance import Resources

if TYPE_CHECKING:
    from pytest_kernels.cxx.syntax import Node
    from pytest_kernels.cxx.syntax.sources import Sources

INCLUDE = Path(__file__).parents[1] / "include"
DEFAULT_FLAGS = ("-O3", "-std=c++17")


@dataclass(frozen=True)
class CompileSettings:
    """Settings that the translation units of many sources share. The compiler runs in `folder`."""

    arch: str
    flags: tuple[str, ...]
    folder: Path


@dataclass(frozen=True)
class Installation:
    """A compiler's version, files, options and search paths, under given settings."""

    version: str
    # The programs and libraries that affect the output. The first one makes code objects.
    files: Sequence[str]
    # The options that the compiler really uses, including those from wrappers and the environment.
    options: Sequence[str]
    # The header directories that the flags name, and those that the compiler adds itself.
    user_dirs: Sequence[str]
    system_dirs: Sequence[str]
    # The files that the flags name, such as a response file or a library of bitcode.
    user_files: Sequence[str]
    # The headers that options include, as they name them.
    forced: Sequence[str]
    # The flags that make the compiler read files which it does not list.
    opaque_flags: Sequence[str]
    # The value of each environment variable that adds flags, which is empty if it is not set.
    flag_variables: Mapping[str, str]
    # A command that compiles HIP as the compiler does, but starts sooner. It is empty if unknown.
    driver: Sequence[str] = ()

    @property
    def clang_version(self) -> int:
        """Clang's major version, or 0 for another compiler."""
        found = re.search(r"clang version (\d+)", self.version)
        return int(found[1]) if found else 0


def search_path() -> list[str]:
    """The header directories that the environment adds, in the order that they are searched."""
    values = filter(None, map(os.environ.get, ("CPATH", "CPLUS_INCLUDE_PATH")))
    return [name or os.curdir for value in values for name in value.split(os.pathsep)]


@dataclass(frozen=True)
class CompileJob:
    """One run of a compiler, which may write to `scratch`."""

    settings: CompileSettings
    installation: Installation
    scratch: Path
    timeout: float


def is_relocatable(job: CompileJob) -> bool:
    """Whether device code in one source may use that of another."""
    return "-fgpu-rdc" in (*job.installation.options, *job.settings.flags)


@dataclass(frozen=True)
class TranslationUnit:
    """A generated translation unit: the `includes`, in order, and then `main`."""

    includes: tuple[str, ...]
    main: Path
    # The directory of shim headers, which is searched before any other.
    shims: Path
    precompiled: Path | None
    # Whether the source is plain CUDA, which gets none of HIP's macros and headers.
    is_cuda: bool = False
    # The `NAME=VALUE` of each macro that must precede even what the compiler includes itself.
    early_macros: tuple[str, ...] = ()
    # Whether nvcc should leave the source to the host's compiler, as it does a `.cpp` file.
    is_host_only: bool = False
    # If it is not empty: the text to compile for each of the project's files, as the compiler
    # names them. The files themselves are left alone.
    edited: Mapping[str, bytes] = field(default_factory=dict)
    # What `precompiled` is to device code, for the pass that compiles host code.
    precompiled_for_host: Path | None = None

    @property
    def is_c(self) -> bool:
        return self.main.suffix == ".c"


@dataclass(frozen=True)
class Translation:
    """The result of running the compiler on a translation unit, or the linker on objects."""

    # The bitcode, PTX, object or linked file, or None if the step failed.
    output: Path | None
    diagnostics: tuple[Diagnostic, ...]
    # Every file that the compiler read, or None if it stopped before listing them.
    dependencies: tuple[str, ...] | None

    @property
    def first_error(self) -> str:
        errors = (item.text for item in self.diagnostics if item.severity == "error")
        return next(errors, "the compiler failed").partition("\n")[0]


@dataclass(frozen=True)
class Checked:
    """A translation unit's checked IR, which is None if there is nothing to check."""

    ir: Path | None = None
    # Why the checked IR could not be made, if it could not.
    problem: str = ""


@dataclass(frozen=True)
class KernelInfo:
    resources: Resources
    # Each parameter's name, which may be empty, and its offset in the argument block.
    parameters: Sequence[tuple[str, int]]
    wave_size: int
    # The bytes of each parameter.
    sizes: Sequence[int] = ()


@dataclass(frozen=True)
class Binary:
    """The final outputs of a translation unit."""

    code_object: Path | None
    # The keys are linkage names.
    kernels: Mapping[str, KernelInfo] = field(default_factory=dict)
    # The compiler's errors for each entry that was left out, by the entry's number.
    rejected: Mapping[int, str] = field(default_factory=dict)
    # The emulator reads only `ir`. Version 1 of the format has the bitcode, for release 0.1.0.
    ir: Path | None = None
    bitcode: Path | None = None


class CompilerDied(Exception):
    """The compiler hung, crashed or was killed. Another run might succeed."""


class CompilerHung(CompilerDied):
    """The compiler ran past its time limit."""


class Toolchain(Protocol):
    """A compiler. Its methods raise SetupError if it is absent, and may raise CompilerDied."""

    # The name is part of every cache key.
    name: str
    # The vendor whose architectures it builds for.
    vendor: str

    @property
    def is_installed(self) -> bool:
        """Whether the compiler's executable exists. Starts no process."""

    def describe(self) -> str:
        """Names the compiler for pytest's header. Never raises, and starts no process."""

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        """Queries the compiler. Raises BuildError if it rejects the settings."""

    def precompile(self, job: CompileJob, header: Path, for_host: bool) -> Translation | None:
        """Precompiles `header`, or returns None if the compiler or the settings do not allow it."""

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation: ...

    def add_checks(self, job: CompileJob, *units: TranslationUnit) -> Checked:
        """Compiles units once more, with checks for the emulator, and links their device code."""

    def emit_ir(self, job: CompileJob, *units: TranslationUnit) -> Path:
        """Compiles and links device code for the emulator alone, and stores it as `stored_ir` does.

        Raises BuildError if it does not compile.
        """

    def read_syntax(
        self, job: CompileJob, unit: TranslationUnit, sources: Sources, libraries: Sequence[str]
    ) -> list[Node]:
        """The device functions in `sources`. Raises BuildError if the unit does not compile.

        `libraries` are headers that the sources include, and whose trees would be slow to print.
        """

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary: ...

    def compile_object(self, job: CompileJob, unit: TranslationUnit) -> Translation:
        """Compiles a unit's host code and device code into one object file."""

    def link(
        self,
        job: CompileJob,
        objects: Sequence[Path],
        flags: Sequence[str],
        output: Path,
        is_library: bool = False,
    ) -> Translation:
        """Links an executable, or a library whose launches go through host_support.h."""

    def link_loader(self, job: CompileJob, source: Path, output: Path) -> Translation | None:
        """Builds C code into an executable for the emulator, if it runs this compiler's code."""
