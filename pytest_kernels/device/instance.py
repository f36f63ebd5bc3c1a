"""What a build is asked for, and what it gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_kernels.findings import SourceLine


@dataclass(frozen=True)
class Request:
    """One instance to build. Paths are absolute; those within `flags` are relative to `folder`."""

    source: Path
    entry: str
    arch: str
    folder: Path
    # Added after the default `-O3 -std=c++17`, which they may override.
    flags: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    # Device variables, as C++ names them, that the host will set.
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class CScalar:
    """A number; an enum is its underlying type. `dtype` is a canonical name."""

    dtype: str
    size: int


@dataclass(frozen=True)
class CPointer:
    """`pointee` is a canonical dtype name, or None for `void` and types that we do not know."""

    pointee: str | None
    const: bool
    size: int = 8


@dataclass(frozen=True)
class CStruct:
    """A struct or array: its members with their offsets, or None where they cannot be known."""

    members: tuple[tuple[int, CType], ...] | None
    size: int


CType = CScalar | CPointer | CStruct


@dataclass(frozen=True)
class Parameter:
    name: str
    spelling: str  # as in C++, for messages
    type: CType
    offset: int  # in the kernel's argument block


@dataclass(frozen=True)
class Symbol:
    linkage_name: str
    size: int
    # The dtype of the variable, or of its elements if it is an array; None for any other type.
    element: str | None = None


@dataclass(frozen=True)
class Resources:
    """From the code object's metadata."""

    vgprs: int
    sgprs: int
    spills: int
    lds_bytes: int
    private_bytes: int
    max_block: int  # threads, by `__launch_bounds__`


@dataclass(frozen=True)
class UninitializedUse:
    """A compiler warning. The optimiser erases such a use, so only the front end sees it."""

    at: SourceLine
    message: str


@dataclass(frozen=True)
class Instance:
    """A built kernel. Instances that were batched together share their files."""

    request: Request
    linkage_name: str
    parameters: tuple[Parameter, ...]
    symbols: Mapping[str, Symbol]
    resources: Resources
    code_object: Path
    # Relative file names in its line tables are relative to `request.folder`. nvcc makes none.
    bitcode: Path | None
    # Those of this instance's templates, and of all the source's other functions.
    warnings: tuple[UninitializedUse, ...]
    # Each of `defines` that the user's files never mention, with its near match if they have one.
    idle_defines: tuple[tuple[str, str | None], ...] = ()
    # The version of the compiler that built it.
    toolchain: str = ""
