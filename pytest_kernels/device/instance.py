"""The request for a build, and the instance that results from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """One instance to build. Paths are absolute; those within `flags` are relative to `folder`."""

    source: Path
    entry: str
    arch: str
    folder: Path
    # These flags come after the default `-O3 -std=c++17`, and may override it.
    flags: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    # Device variables, as C++ names them, that the host will set.
    symbols: tuple[str, ...] = ()
    # For host code, all the sources that are linked, `source` among them. `entry` then names a host
    # function, or is empty for an executable.
    linked: tuple[Path, ...] = ()
    # If it is not empty: the text to compile in place of each of `Builder.project_files`.
    edited: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)

    @property
    def title(self) -> str:
        """What is built, for messages."""
        if self.entry:
            return f"`{self.entry}` of {self.source.name}"
        return ", ".join(source.name for source in self.linked or [self.source])


@dataclass(frozen=True)
class CScalar:
    """A number; an enum is its underlying type. `dtype` is a canonical name."""

    dtype: str
    size: int


@dataclass(frozen=True)
class CLayout:
    """Where the numbers lie in a struct that a kernel reaches through a pointer."""

    spelling: str
    size: int
    # The canonical name if this is a number.
    dtype: str | None
    # The offset, count and type of each member. It is empty if the members are unknown.
    parts: tuple[tuple[int, int, CLayout], ...]
    is_vector: bool


@dataclass(frozen=True)
class CPointer:
    """`pointee` is a canonical dtype name, or None for `void` and types that we do not know."""

    pointee: str | None
    const: bool
    size: int = 8
    # The struct that a parameter points to, if the compiler could describe it.
    struct: CLayout | None = field(default=None, compare=False)
    # As in C++, if it is known.
    spelling: str = field(default="", compare=False)

    @property
    def is_stream(self) -> bool:
        return self.spelling in ("ihipStream_t*", "CUstream_st*")


@dataclass(frozen=True)
class CStruct:
    """A struct or an array. `members` holds offsets and types, or is None if they are unknown."""

    members: tuple[tuple[int, CType], ...] | None
    size: int


@dataclass(frozen=True)
class CUntyped(CStruct):
    """A value of which a code object gives only the size. It may be a number or a struct."""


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
    """The registers and memory that a kernel uses, as the compiler reports them."""

    vgprs: int
    sgprs: int
    # None if only a GPU's runtime describes the kernel.
    spills: int | None
    lds_bytes: int
    private_bytes: int
    max_block: int  # the most threads in a block, as `__launch_bounds__` sets it


@dataclass(frozen=True)
class Probed:
    """A build's device code with coverage probes."""

    # The file of the `ProbeMap`, or None if there is a `problem`.
    map: Path | None = None
    # The IR of each translation unit. There is none if the user's files have no device code.
    irs: tuple[Path, ...] = ()
    problem: str = ""

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.map, *self.irs) if self.map else ()


@dataclass(frozen=True)
class Instance:
    """A built kernel. Instances that were batched together share their files."""

    request: Request
    linkage_name: str
    parameters: tuple[Parameter, ...]
    symbols: Mapping[str, Symbol]
    resources: Resources
    # The lanes in each wave of the compiled code. Flags can make it differ from the target's.
    wave_size: int
    code_object: Path
    # The LLVM IR or the PTX, as `stored_ir` keeps it. Relative file names in its line tables are
    # relative to `request.folder`. Release 0.1.0 kept no PTX, and machine code has neither.
    ir: Path | None
    # Each of `defines` that the user's files never mention, and the most similar word, if any.
    idle_defines: tuple[tuple[str, str | None], ...] = ()
    # The version of the compiler that built it.
    toolchain: str = ""
    # The same code with checks for undefined behaviour, or None if it has nothing to check.
    checked_ir: Path | None = None
    # The compiler's error, if the checked IR could not be made.
    checks_problem: str = ""
    # Whether a release that made no checked IR built it.
    predates_checks: bool = False
    # The line of each instruction, if the source is assembly.
    assembly_lines: Path | None = None
    # None unless a run that measures coverage built it.
    probed: Probed | None = None
    # Every file that the build stored for the batch.
    files: tuple[Path, ...] = ()
