"""Device memory as tests see it."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.protocol import Backend, Contents, Layout, Memory
from pytest_kernels.check.locations import describe
from pytest_kernels.check.picture import sketch
from pytest_kernels.findings import KernelFault, SpecError

# The index or range of indices that a view selects in each dimension of its storage.
Window = tuple[int | range, ...]


class Storage:
    """The memory that a buffer and its views share.

    It is allocated on the device at its first launch. If it has no name, it then takes the name of
    the kernel's parameter.
    """

    def __init__(self, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout = layout
        self.memory: Memory | None = None
        self.describe: Callable[[NDArray[np.bool_]], str] = describe
        # Each function says whether a finding is waived by a kernel that received this buffer.
        self.waiver_checks: list[Callable[[KernelFault], bool]] = []
        self._values = values
        self._freed = False

    @property
    def unsent(self) -> NDArray[Any] | None:
        """The initial values, or None once they have been copied to the device."""
        return self._values

    def on_device(self, backend: Backend, name: str) -> Memory:
        self._check_live()
        if self.memory is None:
            layout = self.layout = dataclasses.replace(self.layout, name=self.layout.name or name)
            values = self._values
            if not layout.shape:
                layout = dataclasses.replace(layout, shape=(1,))
                values = None if values is None else values.reshape(1)
            self.memory = backend.allocate(layout, values)
            self._values = None
        return self.memory

    def place(self, memory: Memory) -> None:
        """Keeps the buffer in `memory`, which is not on the device."""
        self._check_live()
        self.memory, self._values = memory, None

    def read(self, window: Window) -> Contents:
        """Reads only the elements in `window`, so a small view of a large buffer is cheap."""
        self._check_live()
        index = (*map(_as_index, window), ...)
        if self.memory is not None:
            return self.memory.read(index if window else (0, ...))
        if self._values is not None:
            return Contents(self._values[index].copy())
        shape = tuple(len(kept) for kept in window if isinstance(kept, range))
        return Contents(np.zeros(shape, self.layout.dtype), unwritten=np.ones(shape, bool))

    def free(self) -> None:
        if self.memory is not None:
            self.memory.free()
        self.memory = self._values = None
        self._freed = True

    def _check_live(self) -> None:
        if self._freed:
            raise SpecError(f"the buffer `{self.layout.name}` belongs to a test that has ended")


class Buffer:
    """Memory on the device. `buffer[…]` is a view, which is passed as a pointer to its start."""

    def __init__(self, storage: Storage, window: Window | None = None) -> None:
        self._storage = storage
        self._window = tuple(map(range, storage.layout.shape)) if window is None else window

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(kept) for kept in self._window if isinstance(kept, range))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.layout.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements. Raises `KernelFault` if any is unwritten or undefined."""
        return read(self)[0]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d buffer has no length")
        return self.shape[0]

    def __getitem__(self, key: Any) -> Buffer:
        keys = iter(_expand_key(key, len(self.shape)))
        window = [
            _narrow(kept, next(keys)) if isinstance(kept, range) else kept for kept in self._window
        ]
        return Buffer(self._storage, tuple(window))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        name = self._storage.layout.name
        return f"<Buffer {name + ' ' if name else ''}{self.dtype}{list(self.shape)}>"


def locate(buffer: Buffer) -> tuple[Storage, int]:
    """The storage, and the offset in bytes of the buffer's first element."""
    layout = buffer._storage.layout
    extents = [*layout.shape[:-1], *(extent + layout.pad for extent in layout.shape[-1:])]
    offset = 0
    for kept, extent in zip(buffer._window, extents, strict=True):
        offset = offset * extent + (kept.start if isinstance(kept, range) else kept)
    return buffer._storage, offset * layout.dtype.itemsize


def read(buffer: Buffer) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """The elements, and a mask of the unwritten or undefined ones whose findings are waived."""
    storage = buffer._storage
    contents = storage.read(buffer._window)
    waived = None
    for mask, findings in ((contents.undefined, _undefined), (contents.unwritten, _unwritten)):
        if mask is None or not mask.any():
            continue
        for fault in findings(buffer, mask):
            if not any(waive(fault) for waive in storage.waiver_checks):
                raise fault
        waived = mask if waived is None else waived | mask
    return contents.values, waived


def _undefined(buffer: Buffer, mask: NDArray[np.bool_]) -> Iterator[KernelFault]:
    """Yields a finding for each element, since a waiver for one line may cover only some."""
    assert buffer._storage.memory is not None
    for at in np.flatnonzero(mask):
        yield buffer._storage.memory.explain(_position(buffer, int(at)))


def _unwritten(buffer: Buffer, mask: NDArray[np.bool_]) -> Iterator[KernelFault]:
    storage = buffer._storage
    name = storage.layout.name or "buffer"
    first = ", ".join(map(str, _position(buffer, int(mask.argmax()))))
    why = "was never written" if storage.memory is not None else "was never passed to a kernel"
    if buffer._window == tuple(map(range, storage.layout.shape)):
        which = storage.describe(np.atleast_1d(mask))
    else:
        noun = "element" if mask.size == 1 else "elements"
        which = f"{np.count_nonzero(mask)} of the view's {mask.size} {noun}"
    lines = [f"unwritten-output in `{name}`: {which}", f"  first  {name}[{first}] {why}"]
    yield KernelFault("unwritten-output", "\n".join([*lines, *sketch(name, mask)]))


def _position(buffer: Buffer, at: int) -> tuple[int, ...]:
    """Converts a flat index into a view to an index into the whole buffer."""
    inner = map(int, np.unravel_index(at, buffer.shape))
    outer = (kept[next(inner)] if isinstance(kept, range) else kept for kept in buffer._window)
    return tuple(outer) or (0,)


def _expand_key(key: Any, rank: int) -> list[Any]:
    """Expands an index expression, which may contain `...`, to one key for each dimension."""
    keys = list(key) if isinstance(key, tuple) else [key]
    at = next((at for at, each in enumerate(keys) if each is ...), len(keys))
    before, after = keys[:at], keys[at + 1 :]
    if len(before) + len(after) > rank:
        raise IndexError(f"too many indices for a buffer of {rank} dimensions")
    return [*before, *[slice(None)] * (rank - len(before) - len(after)), *after]


def _narrow(kept: range, key: Any) -> int | range:
    if isinstance(key, slice):
        return kept[key]
    if not isinstance(key, int | np.integer):
        raise SpecError(f"a view of a buffer takes integers and slices, not {key!r}")
    if not -len(kept) <= key < len(kept):
        raise IndexError(f"index {key} is out of range for a buffer dimension of size {len(kept)}")
    return kept[operator.index(key)]


def _as_index(kept: int | range) -> int | slice:
    if isinstance(kept, int):
        return kept
    return slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step) if kept else slice(0)
