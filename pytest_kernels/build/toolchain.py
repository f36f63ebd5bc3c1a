"""What the builder asks of a compiler."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pytest_kernels.build.diagnostics import Diagnostic
from pytest_kernels.device.instance import Resources

INCLUDE = Path(__file__).parents[1] / "include"
DEFAULT_FLAGS = ("-O3", "-std=c++17")


@dataclass(frozen=True)
class CompileSettings:
    """What the units of many sources can share. The compiler runs in `folder`."""

    arch: str
    flags: tuple[str, ...]
    folder: Path


@dataclass(frozen=True)
class Installation:
    """What a compiler says of itself, under given settings."""

    version: str
    # The programs and libraries that shape the output. The first makes code objects.
    files: Sequence[str]
    # The options that it really compiles with, however they came about.
    options: Sequence[str]
    # Where it looks for headers: as the flags say, and by itself.
    user_dirs: Sequence[str]
    system_dirs: Sequence[str]


@dataclass(frozen=True)
class CompileJob:
    """One run of a compiler, which may write to `scratch`."""

    settings: CompileSettings
    installation: Installation
    scratch: Path
    timeout: float


@dataclass(frozen=True)
class TranslationUnit:
    """A generated translation unit: the `includes`, in order, and then `main`."""

    includes: tuple[str, ...]
    main: Path
    # Searched for headers before any other directory.
    shims: Path
    precompiled: Path | None


@dataclass(frozen=True)
class Translation:
    """What the front end made of a unit."""

    # None if it failed.
    output: Path | None
    diagnostics: tuple[Diagnostic, ...]
    # Every file that it read, or None if it stopped too soon to say.
    dependencies: tuple[str, ...] | None


@dataclass(frozen=True)
class KernelInfo:
    resources: Resources
    # Each one's name, which may be empty, and its offset in the argument block.
    parameters: Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Binary:
    """The end products of a unit."""

    code_object: Path | None
    bitcode: Path | None = None
    # By linkage name.
    kernels: Mapping[str, KernelInfo] = field(default_factory=dict)
    # The entries that were left out, by their number in the unit, with the compiler's reasons.
    rejected: Mapping[int, str] = field(default_factory=dict)


class CompilerDied(Exception):
    """The compiler hung, crashed or was killed. Another run might succeed."""


class Toolchain(Protocol):
    """Its methods raise SetupError if the compiler is absent, and may raise CompilerDied."""

    # Part of every cache key.
    name: str

    def describe(self) -> str:
        """A few words for the header of a run. Never raises, and starts no process."""

    def fingerprint(self, digest: Callable[[Path], str | None]) -> object:
        """JSON data, found without a process, that changes when another compiler is chosen."""

    def inspect(self, settings: CompileSettings, timeout: float) -> Installation:
        """Raises BuildError if the compiler refuses the settings."""

    def precompile(self, job: CompileJob, header: Path) -> Translation | None:
        """None if there can be no precompiled header under these settings."""

    def translate(self, job: CompileJob, unit: TranslationUnit) -> Translation: ...

    def assemble(self, job: CompileJob, translated: Path, entries: int) -> Binary: ...
