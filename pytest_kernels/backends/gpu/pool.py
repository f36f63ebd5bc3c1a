"""Device memory taken from a few large allocations, so that adjacent buffers need only one copy."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernels.backends.gpu.child import Child

ALIGNMENT = 256
_CHUNK_BYTES = 32 << 20


@dataclass
class _Chunk:
    address: int
    size: int
    # The ranges in use, as start address to end address, in ascending order.
    taken: dict[int, int] = field(default_factory=dict)

    @property
    def top(self) -> int:
        return next(reversed(self.taken.values()), self.address)


class Pool:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._chunks: list[_Chunk] = []

    def take(self, size: int) -> int:
        """Reserves `size` bytes, a multiple of ALIGNMENT, and returns their address."""
        chunk = next((c for c in self._chunks if c.top + size <= c.address + c.size), None)
        if chunk is None:
            # Spare bytes keep chunks from being adjacent, so no merged copy spans two allocations.
            capacity = max(size, _CHUNK_BYTES)
            chunk = _Chunk(self._child.call("allocate", capacity + ALIGNMENT), capacity)
            self._chunks.append(chunk)
        address = chunk.top
        chunk.taken[address] = address + size
        return address

    def give_back(self, address: int) -> None:
        """Releases a range. Its memory stays allocated until `trim`, as a replay may need it."""
        for chunk in self._chunks:
            chunk.taken.pop(address, None)

    def trim(self) -> None:
        """Frees all chunks but one between tests, so that other workers can use the memory."""
        kept = [chunk for chunk in self._chunks if chunk.size == _CHUNK_BYTES][:1]
        for chunk in self._chunks:
            chunk.taken.clear()
            if chunk not in kept:
                self._child.queue("free", chunk.address)
        self._chunks = kept
