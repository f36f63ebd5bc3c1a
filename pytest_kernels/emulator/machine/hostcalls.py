"""The host's side of the device library's hostcalls, which carry `printf` and `assert`.

The library's own code runs: a wave fills a packet, pushes it on a stack and rings a doorbell.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from pytest_kernels.emulator.machine.printf import format_message
from pytest_kernels.findings import NotEmulated

if TYPE_CHECKING:
    from pytest_kernels.emulator import _core

_PACKETS = 64
_HEADER = struct.Struct("<2Q2I")  # next packet, active lanes, service, ready flag
_LANE = struct.Struct("<8Q")
_PAYLOAD_BYTES = 64 * _LANE.size
_READY_STACK, _SIGNAL, _MAILBOX, _HEADERS = 32, 64, 128, 256
_PAYLOADS = _HEADERS + _PACKETS * _HEADER.size
_PRINTF = 2


class Hostcalls:
    def __init__(self, device: _core.Device) -> None:
        size = _PAYLOADS + _PACKETS * _PAYLOAD_BYTES
        self.buffer: _core.Buffer = device.allocate(1, size, size)
        self.buffer.unchecked = self.buffer.all_defined = True
        self._data = self.buffer.data().data
        base = self.buffer.address
        # Packet 0 is unused, because a link of 0 marks the end of a stack.
        table = base + _HEADERS, base + _PAYLOADS, base + _SIGNAL, _PACKETS - 1, 0, _PACKETS - 1
        self.buffer.write(0, struct.pack("<6Q", *table))
        self.buffer.write(_SIGNAL, struct.pack("<3Q", 1, 0, base + _MAILBOX))
        for index in range(1, _PACKETS):
            self.buffer.write(_HEADERS + index * _HEADER.size, _HEADER.pack(index - 1, 0, 0, 0))
        self.restart()

    def restart(self) -> None:
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self._messages: list[list[int]] = []

    def serve(self) -> None:
        (link,) = struct.unpack_from("<Q", self._data, _READY_STACK)
        self.buffer.write(_READY_STACK, bytes(8))
        while link:
            index = link % _PACKETS
            at = _HEADERS + index * _HEADER.size
            link, lanes, service, _ = _HEADER.unpack_from(self._data, at)
            if service != _PRINTF:
                raise NotEmulated(
                    f"not emulated: hostcall service {service}; only `printf` and `assert` are "
                    "supported, and device-side `malloc` is not"
                )
            for lane in range(lanes.bit_length()):
                if lanes >> lane & 1:
                    self._append(_PAYLOADS + index * _PAYLOAD_BYTES + lane * _LANE.size)
            self.buffer.write(at, _HEADER.pack(link, lanes, service, 0))

    def _append(self, at: int) -> None:
        """Add one lane's payload to its message, and format the message if it is complete.

        The payload's descriptor holds begin and end flags, a count of words and the message's id.
        """
        descriptor, *words = _LANE.unpack_from(self._data, at)
        message = descriptor >> 8
        if descriptor & 1:
            message = len(self._messages)
            self._messages.append([])
        self._messages[message] += words[: descriptor >> 5 & 7]
        reply = message << 8
        if descriptor & 2:
            stream, *content = self._messages[message]
            self._messages[message] = []
            text = format_message(struct.pack(f"<{len(content)}Q", *content))
            (self.stderr if stream & 1 else self.stdout).append(text)
            reply = len(text)
        self.buffer.write(at, struct.pack("<Q", reply))
