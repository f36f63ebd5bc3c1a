"""Reads nvcc's fat binaries, which hold PTX and machine code for several architectures.

NVIDIA does not document the format. The tests compare this with what `fatbinary` writes. Damage
raises ValueError.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from pytest_kernels.build.binary.sections import Image

PTX, CUBIN = 1, 2
# The second holds the inputs of a link of relocatable code.
SECTIONS = (".nv_fatbin", "__nv_relfatbin")

_MAGIC = b"\x50\xed\x55\xba"
# The size of the header, and that of the entries which follow it.
_HEADER = struct.Struct("<6xHQ")
# An entry's kind, the sizes of its header, payload and compressed payload, its architecture, its
# flags, and its uncompressed size.
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_LZ4, _ZSTD, _FOR_ONE_CHIP = 0x2000, 0x8000, 0x100000


class Entry(NamedTuple):
    kind: int
    # Such as 80 for compute_80 or sm_80.
    number: int
    flags: int
    payload: slice
    size: int

    @property
    def is_for_one_chip(self) -> bool:
        return bool(self.flags & _FOR_ONE_CHIP)

    @property
    def arch(self) -> str:
        return f"sm_{self.number}{'a' * self.is_for_one_chip}"


def is_fat_binary(image: bytes) -> bool:
    return image.startswith(_MAGIC)


def units(image: Image, within: range) -> Iterator[list[Entry]]:
    """The entries of each fat binary in a range. It reads only their headers."""
    at = within.start
    while (start := image.find(_MAGIC, at, within.stop)) >= 0:
        header, size = _unpack(_HEADER, image, start)
        at = start + max(header, _HEADER.size) + size
        if at > within.stop:
            raise ValueError("its fat binary is incomplete")
        yield list(_entries(image, at - size, at))


def contents(image: Image, entry: Entry) -> bytes:
    data = image[entry.payload]
    if entry.flags & _ZSTD:
        data = _from_zstd(data)
    elif entry.flags & _LZ4:
        data = _from_lz4(data)
    if entry.size and len(data) != entry.size:
        raise ValueError(f"its compressed code holds {len(data)} bytes instead of {entry.size}")
    return data


def _entries(image: Image, at: int, end: int) -> Iterator[Entry]:
    while at < end:
        kind, header, padded, compressed, number, flags, size = _unpack(_ENTRY, image, at)
        start, at = at + header, at + header + padded
        if header < _ENTRY.size or at > end:
            raise ValueError("an entry of its fat binary is incomplete")
        yield Entry(kind, number, flags, slice(start, start + (compressed or padded)), size)


def _unpack(layout: struct.Struct, image: Image, at: int) -> tuple[int, ...]:
    if at + layout.size > len(image):
        raise ValueError("a header of its fat binary is incomplete")
    return layout.unpack_from(image, at)


def _from_zstd(data: bytes) -> bytes:
    import zstandard

    try:
        return zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj().decompress(data)
    except zstandard.ZstdError as error:
        raise ValueError(f"its code cannot be decompressed ({error})") from None


def _from_lz4(data: bytes) -> bytes:
    """Decodes one block, as CUDA 12 writes. A library would be a download for every HIP user."""
    out, at = bytearray(), 0

    def length(nibble: int) -> int:
        nonlocal at
        total, goes_on = nibble, nibble == 15
        while goes_on:
            total, goes_on, at = total + data[at], data[at] == 255, at + 1
        return total

    try:
        while True:
            token, at = data[at], at + 1
            count = length(token >> 4)
            out += data[at : at + count]
            at += count + 2
            if at > len(data):
                return bytes(out)
            distance = data[at - 2] | data[at - 1] << 8
            count, start = length(token & 15) + 4, len(out) - distance
            if not 0 <= start < len(out):
                raise IndexError
            # A match that is longer than its distance repeats itself.
            out += (out[start : start + count] * -(-count // distance))[:count]
    except IndexError:
        raise ValueError("its code cannot be decompressed") from None
