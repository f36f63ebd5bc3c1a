"""The bytes that fill outputs, padding and guard bands. The pattern differs between buffers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_kernels.spec import structs

Bytes = NDArray[np.uint8]

# The period, in elements, is odd so that a stray copy within a buffer seldom writes the same value.
_PERIOD = 251
_CACHED_BYTES = 64 << 10
_SALTS = 64


class Poison:
    """An endless repeating pattern, aligned to the elements of a buffer that starts at offset 0."""

    def __init__(self, dtype: np.dtype[Any], salt: int, read_only: bool) -> None:
        self._period = _PERIOD * dtype.itemsize
        self._tiled = _pattern(dtype, salt % _SALTS, read_only)

    def between(self, start: int, stop: int, variant: int = 0) -> Bytes:
        """The pattern's bytes in a range, possibly read-only. Two variants differ in every byte."""
        phase, tiled = start % self._period, self._tiled
        if phase + stop - start > len(tiled):
            tiled = np.tile(tiled, (phase + stop - start) // len(tiled) + 1)
        data = tiled[phase : phase + stop - start]
        return data ^ np.uint8(variant) if variant else data


@functools.lru_cache(maxsize=256)
def _pattern(dtype: np.dtype[Any], salt: int, read_only: bool) -> Bytes:
    rng = np.random.default_rng(salt)
    is_float = dtype.kind == "f" or "float" in dtype.name
    if is_float and 2 <= dtype.itemsize <= 8:
        period = _signalling_nans(dtype, rng)
    else:
        # These bytes give large magnitudes, whether read as integers or as floats of any width.
        period = rng.integers(0x70, 0x7C, _PERIOD * dtype.itemsize, np.uint8)
        period |= rng.integers(0, 2, len(period), np.uint8) << 7
    if is_float and dtype.itemsize == 1 and read_only:
        # An 8-bit float may have only one NaN, so only inputs use it. If outputs did too, a copy
        # from an input's guard band to an output's would change nothing and go undetected.
        period = np.full(_PERIOD, np.nan, dtype).view(np.uint8)
    tiled = np.tile(period, _CACHED_BYTES // len(period) + 1)
    tiled.flags.writeable = False
    return tiled


def _signalling_nans(dtype: np.dtype[Any], rng: np.random.Generator) -> Bytes:
    """Random signalling NaNs. Arithmetic makes them quiet, so even `y[n] += 0` is detected."""
    bits = np.dtype(f"u{dtype.itemsize}")
    infinity = int(np.array(np.inf, dtype).view(bits))
    # The quiet bit is the mantissa's top bit, just below the exponent's lowest.
    quiet = (infinity & -infinity) >> 1
    nans: Bytes = rng.integers(infinity + 1, infinity + quiet, _PERIOD, bits).view(np.uint8)
    return nans


def holds(values: NDArray[Any], poison: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask of the elements whose bits equal the poison's. A struct counts if any member does."""
    if names := [name for name, _, _ in structs.members(values.dtype)]:
        members = (holds(values[name], poison[name]) for name in names)
        inner = (held.any(tuple(range(values.ndim, held.ndim))) for held in members)
        return np.asarray(functools.reduce(np.logical_or, inner))
    size = values.dtype.itemsize
    bits = np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
    return np.asarray(values.view(bits) == poison.view(bits))
