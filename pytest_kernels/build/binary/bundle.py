"""Reads clang's offload bundles, which hold one code object for each architecture.

The formats are in clang's ClangOffloadBundler.rst. Damage raises ValueError.
"""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_kernels.build.binary.sections import Image

_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
_START = re.compile(b"|".join((_PLAIN, _COMPRESSED)))
_COUNT = struct.Struct("<Q")
# A code object's offset and size, and the length of its name, which follows.
_ENTRY = struct.Struct("<QQQ")
_VERSION_AND_METHOD = struct.Struct("<4xHH")
# By version: the whole compressed size, which version 1 lacks, and the uncompressed size.
_SIZES = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_ZLIB, _ZSTD = 0, 1
# Enough of a compressed bundle for its table of entries.
_TABLE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 12


class Entry(NamedTuple):
    """`name` is such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`. `offset` is within the bundle."""

    name: str
    offset: int
    size: int


def is_bundle(image: bytes) -> bool:
    return _START.match(image) is not None


def contents(image: bytes) -> dict[str, bytes]:
    """The files in the bundle with which `image` starts, by their entries' names."""
    if image.startswith(_COMPRESSED):
        image = _decompress(image, 0, is_whole=True)[0]
    entries = _entries(image, 0)
    if any(entry.offset + entry.size > len(image) for entry in entries):
        raise ValueError("its bundle ends before its code objects do")
    return {name: image[offset : offset + size] for name, offset, size in entries}


def entry_names(image: Image, within: range) -> Iterator[str]:
    """The names of the entries of every bundle in a range. It reads little but their tables."""
    return (entry.name for _, entries in _bundles(image, within) for entry in entries)


def split(image: Image, within: range) -> Iterator[bytes]:
    """Every bundle in a range."""
    return (image[place] for place, _ in _bundles(image, within))


def _bundles(image: Image, within: range) -> Iterator[tuple[slice, list[Entry]]]:
    at = within.start
    while found := _START.search(image, at, within.stop):
        at = found.start()
        if found[0] == _COMPRESSED:
            table, size = _decompress(image, at, is_whole=False)
            entries = _entries(table, 0)
        else:
            entries = _entries(image, at)
            size = max((entry.offset + entry.size for entry in entries), default=0)
        yield slice(at, at + size), entries
        at = min(at + max(size, 1), within.stop)


def _entries(image: Image, start: int) -> list[Entry]:
    at = start + len(_PLAIN)
    if image[start:at] != _PLAIN:
        raise ValueError("its compressed data is not a bundle")
    (count,) = _unpack(_COUNT, image, at)
    at += _COUNT.size
    entries = []
    for _ in range(count):
        offset, size, length = _unpack(_ENTRY, image, at)
        at += _ENTRY.size + length
        if at > len(image) or not length:
            raise ValueError("its bundle's table of entries is incomplete")
        entries.append(Entry(image[at - length : at].decode(errors="replace"), offset, size))
    return entries


def _unpack(layout: struct.Struct, image: Image, at: int) -> tuple[int, ...]:
    if at + layout.size > len(image):
        raise ValueError("its bundle's header is incomplete")
    return layout.unpack_from(image, at)


def _decompress(image: Image, start: int, is_whole: bool) -> tuple[bytes, int]:
    """Returns the bundle, or at least its table, and the size of its compressed form."""
    version, method = _unpack(_VERSION_AND_METHOD, image, start)
    if version not in _SIZES:
        raise ValueError(f"its bundle is compressed in format {version}, which is not known")
    *stated, size = _unpack(_SIZES[version], image, start)
    stream, failure = _decompressor(method)
    data = bytearray()
    at = start + _SIZES[version].size
    while not stream.eof:
        if stated and not is_whole and len(data) >= _TABLE_BYTES:
            return bytes(data), stated[0]
        if not (chunk := image[at : at + _CHUNK_BYTES]):
            raise ValueError("its compressed bundle is incomplete")
        at += len(chunk)
        try:
            data += stream.decompress(chunk)
        except failure as error:
            raise ValueError(f"its bundle cannot be decompressed ({error})") from None
    if len(data) != size:
        raise ValueError(f"its compressed bundle holds {len(data)} bytes instead of {size}")
    return bytes(data), at - len(stream.unused_data) - start


def _decompressor(method: int) -> tuple[Any, type[Exception]]:
    if method == _ZLIB:
        return zlib.decompressobj(), zlib.error
    if method != _ZSTD:
        raise ValueError(f"its bundle is compressed by method {method}, which is not known")
    import zstandard

    # Clang matches over long distances, to find what the architectures have in common.
    return zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj(), zstandard.ZstdError
