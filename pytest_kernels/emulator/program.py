"""A lowered kernel: plain data, which is cached with the build."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgpack

# These describe the core's address space; see core/memory/memory.h.
LOCAL_SHIFT = 20
LOCAL_REGIONS = (1 << (32 - LOCAL_SHIFT)) - 1
MAX_LOCAL_BYTES = 1 << (LOCAL_SHIFT - 1)
# A hardware register holds only the top 16 bits of each.
LDS_APERTURE, PRIVATE_APERTURE = 0xFFF30000, 0xFFF50000

DYNAMIC = -1  # the size of `extern __shared__` arrays

_UNPACK_OPTIONS = {"use_list": False, "unicode_errors": "surrogateescape"}


class Unsupported(Exception):
    """Code that the emulator does not model. It fails a launch only if it is executed."""


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogateescape")
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, **_UNPACK_OPTIONS)


def lds_address(index: int) -> int:
    return (2 * index + 3) << (LOCAL_SHIFT - 1)


@dataclass
class Program:
    # The functions, in the form that core/machine/kernel.cpp reads. The kernel comes first.
    functions: list[dict[str, Any]] = field(default_factory=list)
    # For each site, its (file, line) pairs in user code: the innermost, then its inlined callers.
    # Machine code with no line has the line 0, and its place and instruction as two lines of text.
    sites: list[tuple[tuple[str, int], ...]] = field(default_factory=list)
    # The (kind, text) that each `fail` operation reports, or that explains an undefined value.
    notes: list[tuple[str, str]] = field(default_factory=list)
    # Values that each launch supplies. Each is a name that core/machine/kernel.cpp knows,
    # followed by its arguments.
    uniforms: list[tuple[Any, ...]] = field(default_factory=list)
    # Each device variable is (linkage name, is constant, initial bytes, size, pointers). A pointer
    # in its initializer is (position, index of the target variable, offset in the target).
    variables: list[tuple[str, bool, bytes, int, list[tuple[int, int, int]]]] = field(
        default_factory=list
    )
    lds_arrays: list[tuple[str, int]] = field(default_factory=list)
    # The index of the LDS array that belongs to the driver, or -1.
    reserved_lds: int = -1
    stack_slots: list[str] = field(default_factory=list)
    lockstep: bool = True
    # Whether this is machine code, which runs on every lane and keeps its own `exec` mask.
    sets_exec: bool = False
    # Whether this is IR that waits for memory itself, which only its machine code can judge fully.
    has_own_waits: bool = False
    # The next four are for machine code. Its one LDS array grows by the launch's dynamic bytes.
    scratch_bytes: int = 0
    # The offset and size of each hidden argument, and its offset among the implicit arguments.
    hidden_arguments: list[tuple[int, int, int]] = field(default_factory=list)
    # Whether every completed store is visible to the whole device.
    writes_through: bool = False
    # Whether it uses the result of any atomic access.
    has_polls: bool = False
    code_object_version: int = 4
    uses_hostcalls: bool = False
    # The (hash, text) of each constant format string, if `printf` is buffered.
    printf_formats: list[tuple[int, bytes]] | None = None
    # Whether shuffles are calls, as at -O0. Only the checked kernel then tracks their results.
    has_untracked_shuffles: bool = False
    # The coverage probes that the code can reach.
    probes: list[int] = field(default_factory=list)
    # The narrowest stores in bytes, up to 16. They set the cell size of the race filter.
    narrowest_global_store: int = 16
    narrowest_lds_store: int = 16

    def to_bytes(self) -> bytes:
        return pack(vars(self))

    @staticmethod
    def tables_from_bytes(data: bytes) -> Program:
        """Leaves out the functions, which are most of the data, and which only the core reads."""
        reader = msgpack.Unpacker(max_buffer_size=len(data), **_UNPACK_OPTIONS)
        reader.feed(data)
        tables = {}
        for _ in range(reader.read_map_header()):
            if (name := reader.unpack()) == "functions":
                reader.skip()
            else:
                tables[name] = reader.unpack()
        return Program(**tables)


@dataclass(frozen=True)
class Screening:
    """What a launch must run to apply a kernel's checks."""

    has_checks: bool
    # The screen's program, or None if the whole checked kernel must always run.
    screen: bytes | None = None
    # Whether the screen reads each dimension of blockIdx. Where it does not, one block will do.
    reads_block_index: tuple[bool, bool, bool] = (True, True, True)

    def to_bytes(self) -> bytes:
        return pack(vars(self))

    @staticmethod
    def from_bytes(data: bytes) -> Screening:
        return Screening(**unpack(data))
