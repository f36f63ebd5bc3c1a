"""A buffer with a guard band on each side, and the checks for writes where none are allowed."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.backends.gpu.child import STAGING_BYTES, Child
from pytest_kernels.backends.gpu.poison import Bytes, Poison, holds
from pytest_kernels.backends.gpu.pool import ALIGNMENT
from pytest_kernels.backends.protocol import Layout
from pytest_kernels.findings import KernelFault

_LEAST_GUARD, _MOST_GUARD = 4 << 10, 1 << 20
# A buffer up to this size is downloaded with each launch, which saves `read` a round trip.
_MIRRORED_BYTES = 1 << 20
_MOST_PIECES = 4096
# If a buffer has more padding than this, only a guard band's worth beside each row is used.
_MOST_PADDING_BYTES = 1 << 30


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


class GuardedBuffer:
    """Offsets count from the first element, so those of the front guard band are negative.

    A sparse buffer's offsets leave out the middle of each row's padding, which is never copied.
    """

    def __init__(self, layout: Layout, values: NDArray[Any] | None, salt: int) -> None:
        self.layout = layout
        self.poisoned = values is None
        self.address = 0
        *outer, columns = layout.shape
        rows, size = math.prod(outer), layout.dtype.itemsize
        band = _LEAST_GUARD // size + 1
        self.is_sparse = layout.pad > 2 * band and rows * layout.pad * size > _MOST_PADDING_BYTES
        # The elements that are left out of each row's padding, and the column at which they lie.
        self._skipped = layout.pad - 2 * band if self.is_sparse else 0
        self._cut = columns + band
        self._padded = (*outer, columns + layout.pad - self._skipped)
        self._size = math.prod(self._padded) * size
        guard = _aligned(min(max(self._size, _LEAST_GUARD), _MOST_GUARD))
        self.start, self._stop = -guard, _aligned(self._size) + guard
        self.extent = _aligned(self._stop - self.start + rows * self._skipped * size)
        self._poison = Poison(layout.dtype, salt, layout.read_only)
        # The rows with their padding: `_initial` as first uploaded, `_body` as now expected.
        self._initial = self._body = None if values is None else self._fill(values)
        self._mirror: Bytes | None = None
        # For each place that was wrongly written: the first changed element, and how many changed.
        self._damage: dict[str, tuple[int, int]] = {}

    def upload(self, child: Child, variant: int = 0) -> None:
        for start, stop in self._pieces(self.start, self._stop):
            image = self._image(start, stop, self._initial, variant)
            child.upload(self._address(start), image, pooled=True)

    def watched(self) -> Iterator[tuple[int, int]]:
        """The ranges to fetch after a launch."""
        if self._size <= _MIRRORED_BYTES or self.layout.read_only or self.layout.pad:
            return self._pieces(self.start, self._stop)
        return iter([(self.start, 0), (self._size, self._stop)])

    def watch(self, child: Child) -> None:
        self._mirror = None
        self._damage.clear()
        for start, stop in self.watched():
            compare = functools.partial(self._compare, start)
            child.download(self._address(start), stop - start, compare, pooled=True)

    def findings(self, child: Child, entry: str) -> list[KernelFault]:
        """The last launch's findings. It also restores the guard bands for the next launch."""
        if not self._damage:
            return []
        found = [self._finding(where, *self._damage[where], entry) for where in self._damage]
        body = np.frombuffer(self._fetch(child, 0, self._size), np.uint8)
        repaired = self._fill(self._elements(body))
        for start, stop in self._pieces(self.start, self._stop):
            child.upload(self._address(start), self._image(start, stop, repaired))
        if self.layout.read_only:
            self._body = repaired
        return sorted(found, key=lambda fault: fault.kind != "out-of-bounds")

    def read(self, child: Child, index: tuple[Any, ...], fresh: bool = False) -> NDArray[Any]:
        if self._mirror is not None and not fresh:
            return np.array(self._elements(self._mirror)[index], order="C")
        return self._gather(index, functools.partial(self._fetch, child))

    def holds_poison(
        self, values: NDArray[Any], index: tuple[Any, ...], variant: int = 0
    ) -> NDArray[np.bool_]:
        source = functools.partial(self._poison.between, variant=variant)
        if self._size <= _MIRRORED_BYTES:
            return holds(values, self._elements(source(0, self._size))[index])
        return holds(values, self._gather(index, source))

    def _cuts(self) -> range:
        """The offsets at which padding is left out."""
        size = self.layout.dtype.itemsize
        if not self.is_sparse:
            return range(0)
        return range(self._cut * size, self._size, self._padded[-1] * size)

    def _address(self, offset: int) -> int:
        skipped = bisect.bisect(self._cuts(), offset) * self._skipped
        return self.address + offset + skipped * self.layout.dtype.itemsize

    def _runs(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Splits a range into those that are contiguous on the device."""
        cuts = self._cuts()
        inner = cuts[bisect.bisect(cuts, start) : bisect.bisect_left(cuts, stop)]
        return itertools.pairwise((start, *inner, stop))

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Splits a range into those that take one copy each."""
        for first, last in self._runs(start, stop):
            for at in range(first, last, STAGING_BYTES):
                yield at, min(at + STAGING_BYTES, last)

    def _fetch(self, child: Child, start: int, stop: int) -> bytearray:
        first, *rest = (child.fetch(self._address(a), b - a) for a, b in self._runs(start, stop))
        return bytearray().join([first, *rest]) if rest else first

    def _elements(self, body: Bytes) -> NDArray[Any]:
        return body.view(self.layout.dtype).reshape(self._padded)[..., : self.layout.shape[-1]]

    def _fill(self, values: NDArray[Any]) -> Bytes:
        body = np.empty(self._size, np.uint8)
        if self.layout.pad or self.layout.dtype.names:
            body[:] = self._poison.between(0, self._size)
        self._elements(body)[...] = values
        return body

    def _image(self, start: int, stop: int, body: Bytes | None, variant: int = 0) -> Bytes:
        first, last = max(start, 0), min(stop, self._size)
        if body is None or first >= last:
            return self._poison.between(start, stop, variant)
        front, back = self._poison.between(start, first), self._poison.between(last, stop)
        return np.concatenate([front, body[first:last], back])

    def _compare(self, start: int, data: memoryview) -> None:
        got = np.frombuffer(data, np.uint8)
        stop = start + len(got)
        changed = got != self._image(start, stop, self._body)
        if not self.layout.read_only:
            self._ignore_element_writes(changed, start)
            if (start, stop) == (self.start, self._stop):
                self._mirror = got[-start : self._size - start].copy()
        if changed.any():
            self._note(np.unique((np.flatnonzero(changed) + start) // self.layout.dtype.itemsize))

    def _ignore_element_writes(self, changed: NDArray[np.bool_], start: int) -> None:
        first, last = max(start, 0), min(start + len(changed), self._size)
        if first >= last:
            return
        inside = changed[first - start : last - start]
        if not self.layout.pad:
            inside[:] = False
            return
        size = self.layout.dtype.itemsize
        pitch = self._padded[-1] * size
        rows = np.arange(first - first % pitch, last, pitch)
        edges = np.append(rows[:, None] + [0, self.layout.shape[-1] * size], last).clip(first, last)
        inside &= np.repeat(np.tile([False, True], len(rows)), np.diff(edges))

    def _note(self, elements: NDArray[np.int64]) -> None:
        inside = (elements >= 0) & (elements < math.prod(self._padded))
        in_padding = elements % max(self._padded[-1], 1) >= self.layout.shape[-1]
        places = {
            "before": elements < 0,
            "past": (elements >= 0) & ~inside,
            "padding": inside & in_padding,
            "input": inside & ~in_padding,
        }
        for where, mask in places.items():
            if mask.any():
                first, count = self._damage.get(where, (int(elements[mask][0]), 0))
                self._damage[where] = first, count + int(mask.sum())

    def _finding(self, where: str, first: int, count: int, entry: str) -> KernelFault:
        name, shape = self.layout.name, " × ".join(map(str, self.layout.shape))
        if where in ("before", "past"):
            place = "before the start" if where == "before" else "past the end"
            headline = f"out-of-bounds write {place} of `{name}`, which has {shape} elements"
            first += len(self._cuts()) * self._skipped if where == "past" else 0
            position = f"{name} + {first}" if first >= 0 else f"{name} - {-first}"
        else:
            headline = f"out-of-bounds write to the padding of `{name}`"
            if where == "input":
                headline = f"input-modified: a write to `{name}`, which is read-only"
            *outer, column = map(int, np.unravel_index(first, self._padded))
            column += self._skipped if column >= self._cut else 0
            position = f"{name}[{', '.join(map(str, (*outer, column)))}]"
        noun = "element" if count == 1 else "elements"
        return KernelFault(
            "input-modified" if where == "input" else "out-of-bounds",
            f"{headline}\n  `{entry}` changed {count} {noun}, the first at {position}",
        )

    def _gather(self, index: tuple[Any, ...], source: Callable[[int, int], Any]) -> NDArray[Any]:
        """Collects the elements at `index`. `source(start, stop)` returns a range of bytes."""
        dtype, shape = self.layout.dtype, self.layout.shape
        keys = [*index[:-1], *[slice(None)] * len(shape)]
        offset, counts, strides = 0, [], []
        for axis, extent in enumerate(shape):
            stride = math.prod(self._padded[axis + 1 :]) * dtype.itemsize
            kept = range(extent)[keys[axis]]
            offset += stride * (kept.start if isinstance(kept, range) else kept)
            if isinstance(kept, range):
                counts.append(len(kept))
                strides.append(stride * kept.step)
        result = np.empty(counts, dtype)
        if result.size:
            _copy_strided(result, offset, strides, source)
        return result


def _copy_strided(
    result: NDArray[Any], offset: int, strides: list[int], source: Callable[[int, int], Any]
) -> None:
    reaches = [(count - 1) * stride for count, stride in zip(result.shape, strides, strict=True)]
    low = offset + sum(reach for reach in reaches if reach < 0)
    high = offset + sum(reach for reach in reaches if reach > 0) + result.itemsize
    if high - low > STAGING_BYTES + 4 * result.nbytes and len(result) <= _MOST_PIECES:
        for row in range(len(result)):
            _copy_strided(result[row, ...], offset + row * strides[0], strides[1:], source)
    else:
        data = source(low, high)
        result[...] = np.ndarray(result.shape, result.dtype, data, offset - low, strides)
