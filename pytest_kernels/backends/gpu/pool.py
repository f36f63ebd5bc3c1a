"""Device memory, dealt from a few large allocations. Neighbours then cross in one copy."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_kernels.backends.gpu.child import Child

ALIGNMENT = 256
_CHUNK_BYTES = 32 << 20


@dataclass
class _Chunk:
    address: int
    size: int
    # The ranges in use: from the start of each to its end, in order.
    taken: dict[int, int] = field(default_factory=dict)

    @property
    def top(self) -> int:
        return next(reversed(self.taken.values()), self.address)


class Pool:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._chunks: list[_Chunk] = []

    def take(self, size: int) -> int:
        """`size` is a multiple of ALIGNMENT."""
        chunk = next((c for c in self._chunks if c.top + size <= c.address + c.size), None)
        if chunk is None:
            # With some to spare, so that no copy ever spans two allocations.
            capacity = max(size, _CHUNK_BYTES)
            chunk = _Chunk(self._child.call("allocate", capacity + ALIGNMENT), capacity)
            self._chunks.append(chunk)
        address = chunk.top
        chunk.taken[address] = address + size
        return address

    def give_back(self, address: int) -> None:
        """The memory stays allocated until `trim`, as a replay may need it."""
        for chunk in self._chunks:
            chunk.taken.pop(address, None)

    def trim(self) -> None:
        """Between tests: keep one chunk, and leave the rest to the GPU's other workers."""
        kept = [chunk for chunk in self._chunks if chunk.size == _CHUNK_BYTES][:1]
        for chunk in self._chunks:
            chunk.taken.clear()
            if chunk not in kept:
                self._child.queue("free", chunk.address)
        self._chunks = kept
