"""A lowered kernel: plain data, which is cached with the build."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgpack

# The core's address space; see core/memory/memory.h.
LOCAL_SHIFT = 20
LOCAL_REGIONS = (1 << (32 - LOCAL_SHIFT)) - 1
MAX_LOCAL_BYTES = 1 << (LOCAL_SHIFT - 1)
LDS_APERTURE, PRIVATE_APERTURE = 0xFFFFFF03, 0xFFFFFF05

DYNAMIC = -1  # the size of `extern __shared__` arrays


class Unsupported(Exception):
    """Code that the emulator does not model. It fails a launch only if it is executed."""


def lds_address(index: int) -> int:
    return (2 * index + 3) << (LOCAL_SHIFT - 1)


@dataclass
class Program:
    # As core/module.cpp reads them. The kernel comes first.
    functions: list[dict[str, Any]] = field(default_factory=list)
    # Per site, the user's lines as (file, line): the innermost, then the calls that lead there.
    sites: list[tuple[tuple[str, int], ...]] = field(default_factory=list)
    # What `fail` instructions report: kind, text.
    notes: list[tuple[str, str]] = field(default_factory=list)
    # Values that each launch supplies: a name that machine/launches.py knows, then its arguments.
    uniforms: list[tuple[Any, ...]] = field(default_factory=list)
    # Linkage name, whether constant, initial bytes, size, and its pointers: at, variable, offset.
    variables: list[tuple[str, bool, bytes, int, list[tuple[int, int, int]]]] = field(
        default_factory=list
    )
    lds_arrays: list[tuple[str, int]] = field(default_factory=list)
    stack_slots: list[str] = field(default_factory=list)
    # The user's functions that have code here: file, line of the opening brace.
    user_functions: list[tuple[str, int]] = field(default_factory=list)
    code_object_version: int = 4
    uses_hostcalls: bool = False
    # In bytes, up to 16. It sets the grain of the race filter.
    narrowest_global_store: int = 16
    narrowest_lds_store: int = 16

    def to_bytes(self) -> bytes:
        packed: bytes = msgpack.packb(vars(self), unicode_errors="surrogateescape")
        return packed

    @staticmethod
    def from_bytes(data: bytes) -> Program:
        return Program(**msgpack.unpackb(data, use_list=False, unicode_errors="surrogateescape"))
