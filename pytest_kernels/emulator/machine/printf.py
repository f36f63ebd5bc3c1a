"""Formats a device `printf` message: a format string and arguments, each padded to 8 bytes.

As in HIP's runtime, the C library does each conversion.
"""

from __future__ import annotations

import ctypes
import re

_CONVERSION = re.compile(rb"(%[-+ #0]*(?:\*|\d+)?(?:\.(?:\*|\d*))?)(hh|h|ll|[ljztL])?([a-zA-Z%])")
_MAX_CONVERSION_BYTES = 1 << 16


class _Arguments:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def take(self, size: int = 8) -> bytes:
        taken, self._data = self._data[:size], self._data[size:]
        return taken.ljust(8, b"\0")

    def text(self) -> bytes:
        text = self._data.partition(b"\0")[0]
        self.take(len(text) // 8 * 8 + 8)
        return text


def format_message(data: bytes) -> str:
    arguments, snprintf = _Arguments(data), ctypes.CDLL(None).snprintf
    room = ctypes.create_string_buffer(_MAX_CONVERSION_BYTES)

    def convert(match: re.Match[bytes]) -> bytes:
        layout, length, letter = match.groups(b"")
        values: list[object] = [
            ctypes.c_int.from_buffer_copy(arguments.take()) for _ in range(layout.count(b"*"))
        ]
        if letter in b"diuoxXcp":
            if letter not in b"cp":
                layout += length
            values.append(ctypes.c_uint64.from_buffer_copy(arguments.take()))
        elif letter in b"fFeEgGaA":
            values.append(ctypes.c_double.from_buffer_copy(arguments.take()))
        elif letter == b"s":
            values.append(arguments.text())
        else:
            return b"%" if letter == b"%" else match[0]
        size = snprintf(room, ctypes.c_size_t(len(room)), layout + letter, *values)
        return ctypes.string_at(room, min(max(size, 0), len(room) - 1))

    return _CONVERSION.sub(convert, arguments.text()).decode(errors="replace")
