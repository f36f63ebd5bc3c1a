"""What the emulator needs of an AMD code object, as plain data that is cached with the build."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgpack

# The version of the stored form.
FORMAT = 2

# A file, line, column and function. A relative file name is relative to the request's folder.
Place = tuple[str, int, int, str]


class Line(NamedTuple):
    """One instruction."""

    encoding: bytes
    # As LLVM's disassembler prints it.
    text: str
    # An index into `Disassembly.places`.
    place: int


class KernelEntry(NamedTuple):
    # The address of the first instruction.
    address: int
    # The 64 bytes of the kernel descriptor.
    descriptor: bytes
    # The size of the argument block, and the (kind, offset, size) of each hidden argument in it.
    argument_bytes: int
    hidden_arguments: Sequence[tuple[str, int, int]]


class DataObject(NamedTuple):
    """A variable, a constant, or the bytes of a section that no symbol covers."""

    name: str
    address: int
    size: int
    is_constant: bool
    # Empty if it is all zeros.
    initial: bytes
    # The (position, target address) of each pointer that the loader fills in.
    pointers: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Disassembly:
    """Addresses are those of the file, as if it were loaded at 0."""

    lines: Mapping[int, Line]
    # The source position of an instruction, and then those of the calls that it is inlined at.
    # Entry 0 is empty, for code without debug information.
    places: Sequence[Sequence[Place]]
    # The name of each function by its address, kernels included.
    functions: Mapping[int, str]
    kernels: Mapping[str, KernelEntry]
    # Sorted by address.
    objects: Sequence[DataObject]
    # The (hash, text) of each constant format string, if `printf` is buffered.
    printf_formats: Sequence[tuple[int, bytes]]

    def to_bytes(self) -> bytes:
        packed: bytes = msgpack.packb(vars(self), unicode_errors="surrogateescape")
        return packed

    @staticmethod
    def from_bytes(data: bytes) -> Disassembly:
        fields = msgpack.unpackb(
            data, use_list=False, strict_map_key=False, unicode_errors="surrogateescape"
        )
        fields["lines"] = {at: Line(*line) for at, line in fields["lines"].items()}
        fields["kernels"] = {name: KernelEntry(*row) for name, row in fields["kernels"].items()}
        fields["objects"] = [DataObject(*row) for row in fields["objects"]]
        return Disassembly(**fields)
