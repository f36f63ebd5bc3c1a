"""The buffer that `printf` fills under `-mprintf-kind=buffered`. It is printed after the launch.

It starts with the bytes used and the bytes available. Each message has a control word, its format
string or that string's hash, and its arguments.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_kernels.emulator.machine.printf import format_message

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

# This is ROCm's size. The device library drops the messages that do not fit.
_BYTES = 4 << 20
_HEADER = struct.Struct("<2I")
_CONTROL_BYTES, _HASH_BYTES = 4, 8
_IS_HASHED = 2


class PrintfBuffer:
    def __init__(self, device: _core.Device, formats: Sequence[tuple[int, bytes]]) -> None:
        self.buffer: _core.Buffer = device.allocate(1, _BYTES, _BYTES)
        self.buffer.unchecked = self.buffer.all_defined = True
        self.buffer.write(0, _HEADER.pack(0, _BYTES - _HEADER.size))
        self._formats = dict(formats)

    def messages(self) -> Iterator[str]:
        data = self.buffer.data().data
        at, end = _HEADER.size, min(_HEADER.size + _HEADER.unpack_from(data)[0], _BYTES)
        while at < end:
            control = int.from_bytes(data[at : at + _CONTROL_BYTES], "little")
            if not (size := control >> 2):
                return  # A finding ended the launch before this message was written.
            message = bytes(data[at + _CONTROL_BYTES : at + size])
            if control & _IS_HASHED:
                text = self._formats.get(int.from_bytes(message[:_HASH_BYTES], "little"), b"")
                message = text.ljust(len(text) // 8 * 8 + 8, b"\0") + message[_HASH_BYTES:]
            yield format_message(message)
            at += size
