"""Compares a module's data layout with the sizes and alignments that the emulator assumes."""

from __future__ import annotations

import re

from pytest_kernels.emulator.lower import types

_LAST_SPACE = 9
# Little-endian, with the stack and variables in their usual spaces. The rest move no data.
_HARMLESS = re.compile(r"e|A5|G1|m:\w|S\d+|ni?[\d:]+")
_SIZED = re.compile(r"(?:([iv])|p(\d*):)(\d+):(\d+)[\d:]*")


def unknown_parts(layout: str) -> list[str]:
    return [part for part in layout.split("-") if not _is_assumed(part)]


def _is_assumed(part: str) -> bool:
    if not (sized := _SIZED.fullmatch(part)):
        return bool(_HARMLESS.fullmatch(part))
    kind, space, bits, align = sized[1], int(sized[2] or 0), int(sized[3]), int(sized[4])
    if space > _LAST_SPACE:  # the emulator refuses any access there
        return True
    shapes: dict[str, types.Plain] = {
        "i": types.Scalar("int", bits),
        "v": types.Vector(types.I8, bits // 8),
    }
    type_ = shapes.get(kind, types.pointer(space))
    return (type_.bits, 8 * type_.align) == (bits, align)
