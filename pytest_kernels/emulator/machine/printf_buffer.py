"""Reads the buffer that `printf` fills under `-mprintf-kind=buffered`.

Each message has a control word, its format string or that string's hash, and its arguments.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pytest_kernels.emulator.machine.printf import format_message

_CONTROL_BYTES, _HASH_BYTES = 4, 8
_IS_HASHED = 2


def buffered_messages(data: bytes, formats: Mapping[int, bytes]) -> Iterator[str]:
    at = 0
    while at < len(data):
        control = int.from_bytes(data[at : at + _CONTROL_BYTES], "little")
        if not (size := control >> 2):
            return  # A finding ended the launch before this message was written.
        message = data[at + _CONTROL_BYTES : at + size]
        if control & _IS_HASHED:
            text = formats.get(int.from_bytes(message[:_HASH_BYTES], "little"), b"")
            message = text.ljust(len(text) // 8 * 8 + 8, b"\0") + message[_HASH_BYTES:]
        yield format_message(message)
        at += size
