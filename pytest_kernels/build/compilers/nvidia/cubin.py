"""Reads the registers and the stack that ptxas gave each kernel of a cubin."""

from __future__ import annotations

import struct
from typing import NamedTuple

from pytest_kernels.build.binary.sections import section

# An attribute's format and kind, and its value or the size of the value that follows.
_ATTRIBUTE = struct.Struct("<BBH")
_OF_SYMBOL = struct.Struct("<II")
_SYMBOL = struct.Struct("<I20x")
_SIZED, _FRAME_SIZE, _REGISTER_COUNT = 4, 0x11, 0x2F


class Usage(NamedTuple):
    registers: int = 0
    stack_bytes: int = 0


def read_usage(cubin: bytes) -> dict[str, Usage]:
    """The keys are linkage names. Damage raises ValueError."""
    info, symbols, strings = (section(cubin, n) or b"" for n in (".nv.info", ".symtab", ".strtab"))
    values: dict[tuple[int, str], int] = {}
    at = 0
    try:
        while at < len(info):
            form, kind, size = _ATTRIBUTE.unpack_from(info, at)
            at += _ATTRIBUTE.size
            if kind in (_FRAME_SIZE, _REGISTER_COUNT):
                symbol, value = _OF_SYMBOL.unpack_from(info, at)
                (start,) = _SYMBOL.unpack_from(symbols, symbol * _SYMBOL.size)
                values[kind, strings[start : strings.index(0, start)].decode("latin-1")] = value
            at += size if form == _SIZED else 0
    except struct.error:
        raise ValueError("the attributes of its machine code are incomplete") from None
    return {
        name: Usage(count, values.get((_FRAME_SIZE, name), 0))
        for (kind, name), count in values.items()
        if kind == _REGISTER_COUNT
    }
