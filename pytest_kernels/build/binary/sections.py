"""Finds one section of a 64-bit, little-endian ELF file.

Every start of a program needs this, and elftools takes longer to import than to use.
"""

from __future__ import annotations

import mmap
import struct

ELF_MAGIC = b"\x7fELF\x02\x01"
Image = bytes | mmap.mmap

# Where the section headers start, how many there are, and which of them holds their names.
_HEADER = struct.Struct("<40xQ12xHH")
# A section's name, type, offset, size and link.
_SECTION = struct.Struct("<II16xQQI20x")
_NO_BITS = 8
_EXTENDED_INDEX = 0xFFFF


def section_range(image: Image, name: str) -> range | None:
    """The offsets of a section's bytes. Raises ValueError if the file is truncated or damaged."""
    try:
        start, count, names = _HEADER.unpack_from(image)
        if not start:
            return None
        # The first header holds the numbers that are too large for their fields.
        *_, real_count, real_names = _SECTION.unpack_from(image, start)
        places = range(start, start + (count or real_count) * _SECTION.size, _SECTION.size)
        headers = [_SECTION.unpack_from(image, place) for place in places]
        table = headers[real_names if names == _EXTENDED_INDEX else names][2]
    except (struct.error, IndexError, OverflowError):
        raise ValueError("its table of sections is incomplete") from None
    wanted = name.encode() + b"\0"
    for at, kind, offset, size, _ in headers:
        if kind != _NO_BITS and image[table + at : table + at + len(wanted)] == wanted:
            if offset + size > len(image):
                raise ValueError(f"its section {name} is incomplete")
            return range(offset, offset + size)
    return None


def section(image: Image, name: str) -> bytes | None:
    found = section_range(image, name)
    return None if found is None else image[found.start : found.stop]
