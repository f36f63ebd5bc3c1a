"""Messages on a socket to the stand-in runtime. Each follows its size in bytes."""

from __future__ import annotations

import socket
import struct

_SIZE = struct.Struct("<Q")


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(_SIZE.pack(len(message)) + message)


def receive(connection: socket.socket) -> bytes:
    """Raises ConnectionError if the other side closes first."""
    return _read(connection, *_SIZE.unpack(_read(connection, _SIZE.size)))


def _read(connection: socket.socket, size: int) -> bytes:
    received = bytearray(size)
    rest = memoryview(received)
    while rest:
        if not (count := connection.recv_into(rest)):
            raise ConnectionError
        rest = rest[count:]
    return bytes(received)
