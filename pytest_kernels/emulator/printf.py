"""Formats a device's `printf`: a format, then its arguments, each padded to 8 bytes."""

from __future__ import annotations

import re
import struct

_CONVERSION = re.compile(r"%([-+ #0]*(?:\*|\d+)?(?:\.(?:\*|\d*))?)(hh|h|ll|[ljztL])?([a-zA-Z%])")
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}


class _Arguments:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def take(self, size: int = 8) -> bytes:
        taken, self._data = self._data[:size], self._data[size:]
        return taken.ljust(8, b"\0")

    def text(self) -> str:
        text = self._data.partition(b"\0")[0]
        self.take(len(text) // 8 * 8 + 8)
        return text.decode(errors="replace")

    def integer(self, bits: int, is_signed: bool) -> int:
        return int.from_bytes(self.take()[: bits // 8], "little", signed=is_signed)


def format_message(data: bytes) -> str:
    arguments = _Arguments(data)

    def convert(match: re.Match[str]) -> str:
        layout = re.sub(r"\*", lambda _: str(arguments.integer(32, True)), match[1])
        layout, letter = "%" + re.sub(r"\.-\d+", "", layout), match[3]
        if letter in "diuoxX":
            value = arguments.integer(_INTEGER_BITS.get(match[2], 64), letter in "di")
            return (layout + letter) % value
        if letter in "fFeEgGaA":
            (number,) = struct.unpack("<d", arguments.take())
            return str(number.hex() if letter in "aA" else (layout + letter) % number)
        if letter == "s":
            return (layout + "s") % arguments.text()
        if letter == "c":
            return (layout + "c") % arguments.integer(8, False)
        if letter == "p":
            return (layout + "s") % hex(arguments.integer(64, False))
        return "%" if letter == "%" else match[0]

    return _CONVERSION.sub(convert, arguments.text())
