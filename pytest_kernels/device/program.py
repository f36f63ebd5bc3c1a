"""The request for a build of host code, and the program or function that results from it."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_kernels.device.instance import CType, Parameter, Probed, Request, Resources
from pytest_kernels.device.launch import Dim3

# The name of a file that the linker reads, as opposed to a library's name.
LINKER_INPUT = re.compile(r"[^-].*\.(a|o|so(\.\d+)*)")


@dataclass(frozen=True)
class ProgramRequest:
    """An executable to build. Paths within `flags` and `libraries` are relative to `folder`."""

    sources: tuple[Path, ...]
    arch: str
    folder: Path
    flags: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    # Each is a name, such as "gtest", or the path of an archive, object or shared library.
    libraries: tuple[str, ...] = ()

    def as_request(self) -> Request:
        """The form in which the builder plans, lists and stores it."""
        libraries = (
            name if LINKER_INPUT.fullmatch(name) else f"-l{name.removeprefix('-l')}"
            for name in self.libraries
        )
        flags = (*self.flags, *libraries)
        return Request(
            self.sources[0], "", self.arch, self.folder, flags, self.defines, linked=self.sources
        )


@dataclass(frozen=True)
class BuiltProgram:
    """An executable, or the shared library that holds a batch of host functions."""

    request: Request
    path: Path
    # The checked IR of each source that has something to check.
    checked_irs: tuple[Path, ...]
    # The compiler's error, if some checked IR could not be made.
    checks_problem: str
    # The version of the compiler that built it.
    toolchain: str
    # The user's shared libraries that it needs. An executable holds no path to them, so that it
    # can be moved.
    shared_libraries: tuple[Path, ...] = ()
    # Each of `defines` that the user's files never mention, and the most similar word, if any.
    idle_defines: tuple[tuple[str, str | None], ...] = ()
    # None unless a run that measures coverage built it.
    probed: Probed | None = None
    # Every file that the build stored.
    files: tuple[Path, ...] = ()

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Returns `base`, with what lets the program find its shared libraries."""
        folders = [str(library.parent) for library in self.shared_libraries]
        path = os.pathsep.join(dict.fromkeys(filter(None, [*folders, base.get("LD_LIBRARY_PATH")])))
        return {**base, "LD_LIBRARY_PATH": path} if folders else dict(base)


@dataclass(frozen=True)
class HostFunction:
    """A built host function. `library` exports a wrapper, `symbol`, that calls it."""

    request: Request
    library: BuiltProgram
    symbol: str
    parameters: tuple[Parameter, ...]
    # None if the function returns nothing, or an object that cannot be copied as bytes.
    result: CType | None
    # Whether the result is a `hipError_t` or a `cudaError_t`.
    returns_error: bool
    # An executable of the same toolchain, and so of the same C library, that can load `library`.
    # It is None if a run on a GPU built the function.
    loader: Path | None

    @property
    def idle_defines(self) -> tuple[tuple[str, str | None], ...]:
        return self.library.idle_defines

    @property
    def files(self) -> tuple[Path, ...]:
        return self.library.files


@dataclass(frozen=True)
class HostLaunch:
    """A launch that host code makes. `resources` is None if the kernel's code is out of reach."""

    name: str
    grid: Dim3
    block: Dim3
    shared: int
    resources: Resources | None
    wave_size: int


class EventObserver(Protocol):
    """Hears what host code does besides launching. `key` identifies an allocation."""

    def allocated(self, key: Hashable, name: str, size: int) -> None: ...

    def freed(self, key: Hashable) -> None: ...

    def copied(self, key: Hashable, name: str, size: int, nbytes: int, to_device: bool) -> None: ...

    def waited(self, call: str) -> None: ...
