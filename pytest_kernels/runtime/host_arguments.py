"""The values that only a host function takes: the test's stream, host memory and raw pointers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_kernels.backends.gpu.poison import Poison
from pytest_kernels.backends.protocol import Contents, Layout
from pytest_kernels.findings import KernelFault, SpecError
from pytest_kernels.runtime.buffer import Buffer, Storage, locate
from pytest_kernels.runtime.elements import check_storable

# The bytes on each side of host memory in which a stray write is noticed.
GUARD_BYTES = 256


class Stream:
    """The type of `gpu.stream`. The process that calls a function supplies the real stream."""

    def __repr__(self) -> str:
        return "<the test's stream>"


STREAM = Stream()


@dataclass(frozen=True)
class Pointer:
    """A pointer that a host function returned. It can be passed to another in the same test."""

    address: int
    # The test's state, since the address means nothing in any other.
    owner: object

    def __int__(self) -> int:
        return self.address

    def __repr__(self) -> str:
        return f"<pointer {self.address:#x}>"


class HostMemory:
    """Host memory with guard bands. Back ends copy `image` to the function, and back again."""

    def __init__(self, layout: Layout, values: NDArray[Any] | None) -> None:
        self.layout = layout
        *outer, columns = layout.shape or (1,)
        self._padded = (*outer, columns + layout.pad)
        size = math.prod(self._padded) * layout.dtype.itemsize
        poison = Poison(layout.dtype, 0, layout.read_only)
        self.image = poison.between(-GUARD_BYTES, size + GUARD_BYTES).copy()
        if values is not None:
            self.elements[...] = values

    @property
    def elements(self) -> NDArray[Any]:
        return self._elements(self.image)

    def _elements(self, image: NDArray[np.uint8]) -> NDArray[Any]:
        rows = image[GUARD_BYTES:-GUARD_BYTES].view(self.layout.dtype).reshape(self._padded)
        return rows[..., : self._padded[-1] - self.layout.pad]

    def read(self, index: tuple[Any, ...] = (...,)) -> Contents:
        return Contents(self.elements[index].copy())

    def explain(self, index: tuple[int, ...]) -> KernelFault:
        raise AssertionError("host memory never reports an element as undefined")

    def free(self) -> None: ...

    def finding(self, before: NDArray[np.uint8], name: str, function: str) -> KernelFault | None:
        """The write that a call made where none is allowed, if there is one."""
        changed = (self.image != before).view(np.uint8)
        rows = changed[GUARD_BYTES:-GUARD_BYTES].reshape(*self._padded, self.layout.dtype.itemsize)
        columns = self._padded[-1] - self.layout.pad
        places = {
            "before the start of": changed[:GUARD_BYTES],
            "past the end of": changed[-GUARD_BYTES:],
            "to the padding of": rows[..., columns:, :],
        }
        for where, mask in places.items():
            if mask.any():
                text = f"out-of-bounds write {where} the host memory `{name}`, by `{function}`"
                return KernelFault("out-of-bounds", text)
        if self.layout.read_only and rows.any():
            text = f"input-modified: `{function}` wrote to the host memory `{name}`, which is"
            return KernelFault("input-modified", f"{text} read-only")
        return None


class HostArray:
    """What `gpu.host` returns. It stays in step with the array or buffer that it was made from."""

    def __init__(self, given: ArrayLike | Buffer) -> None:
        self._array: NDArray[Any] | None = None
        self._given = given
        self.offset = GUARD_BYTES
        if isinstance(given, Buffer):
            storage, offset = locate(given)
            self.memory, self.offset = _on_host(storage), GUARD_BYTES + offset
            return
        array = self._array = np.asarray(given)
        check_storable(array.dtype)
        layout = Layout("", array.shape, array.dtype, read_only=not array.flags.writeable)
        self.memory = HostMemory(layout, array)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.memory.layout.dtype

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements."""
        return np.array(self._given if self._array is None else self._array)

    def before_call(self) -> None:
        if self._array is not None:
            self.memory.elements[...] = self._array

    def after_call(self) -> None:
        if self._array is not None and self._array.flags.writeable:
            self._array[...] = self.memory.elements.reshape(self._array.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"<host memory {self.dtype}{list(self.memory.layout.shape)}>"


def _on_host(storage: Storage) -> HostMemory:
    if storage.memory is None:
        storage.place(HostMemory(storage.layout, storage.unsent))
    if not isinstance(storage.memory, HostMemory):
        raise SpecError(
            f"`{storage.layout.name}` is already in device memory; to pass a copy of it, write"
            " `gpu.host(buffer.numpy())`"
        )
    return storage.memory


class HostValues:
    """The part of `gpu` that needs no device, and so all that a spec's `args` receives of it."""

    stream = STREAM

    @staticmethod
    def host(array: ArrayLike | Buffer) -> HostArray:
        """Host memory for a host function. What the function writes appears in `array`."""
        return HostArray(array)
