"""Shows the allocations, copies and waits of host code to tools."""

from __future__ import annotations

from collections.abc import Hashable

from pytest_kernels.runtime.events import Allocation, Copy, Fence, Listener, new_allocation


class HostEvents:
    """An `EventObserver`. `close` frees what is left, as the end of a process does."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._live: dict[Hashable, Allocation] = {}

    def allocated(self, key: Hashable, name: str, size: int) -> None:
        self._live[key] = new_allocation(name, size)
        self._listener.allocate(self._live[key])

    def freed(self, key: Hashable) -> None:
        if buffer := self._live.pop(key, None):
            self._listener.free(buffer)

    def copied(self, key: Hashable, name: str, size: int, nbytes: int, to_device: bool) -> None:
        # Nothing allocates a device variable.
        buffer = self._live.get(key) or new_allocation(name, size)
        with self._listener.during(Copy(buffer.name, buffer, nbytes, to_device)):
            pass

    def waited(self, call: str) -> None:
        with self._listener.during(Fence(call)):
            pass

    def close(self) -> None:
        for key in list(self._live):
            self.freed(key)
